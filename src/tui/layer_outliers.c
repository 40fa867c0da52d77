/* The pane that lists the strongest input channels and the largest weights. */
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "base/text.h"
#include "tui/box.h"
#include "tui/figures.h"
#include "tui/layer_panes.h"

enum { VALUE_WIDTH = 8, RATIO_WIDTH = 7, ROOMY_WIDTH = 48 };

typedef struct {
    char place[48], remark[96];
    double ratio; /* to the median channel, or to the standard deviation */
    float value;
    bool is_input;
} Entry;

static size_t list_channels(const App *app, bool roomy, Entry *entries, size_t wanted) {
    const Distribution *inputs = &app->layer.inputs;
    Outlier top[PROFILE_OUTLIERS];
    size_t count = profile_top_channels(inputs->profile, top, wanted);
    for (size_t i = 0; i < count; i++) {
        Entry *entry = &entries[i];
        *entry = (Entry){.value = top[i].value, .is_input = true};
        entry->ratio = fabsf(top[i].value) / inputs->summary.median_peak;
        text_format(entry->place, sizeof entry->place, "x[%" PRIu64 ",%" PRIu64 "]", top[i].row,
                    top[i].column);
        char token[64];
        if (study_token_text(app->study, top[i].row, 1, token, sizeof token)[0])
            text_format(entry->remark, sizeof entry->remark, "%s\"%s\"", roomy ? "token " : "",
                        token);
    }
    return count;
}

static size_t list_weights(const Distribution *weights, Entry *entries, size_t wanted) {
    size_t count = size_min(wanted, weights->profile->outlier_count);
    for (size_t i = 0; i < count; i++) {
        const Outlier *outlier = &weights->profile->outliers[i];
        entries[i] = (Entry){.value = outlier->value};
        entries[i].ratio =
            fabs(outlier->value - weights->summary.mean) / weights->summary.deviation;
        text_format(entries[i].place, sizeof entries[i].place, "w[%" PRIu64 ",%" PRIu64 "]",
                    outlier->row, outlier->column);
    }
    return count;
}

/* One number of decimals for a list, so that its points line up. */
static int decimals_for(double largest) {
    return largest > 0 ? int_clamp(2 - (int)floor(log10(largest)), 0, 4) : 0;
}

static void draw_entries(const Entry *entries, size_t count, int place_width, Rect *inside) {
    for (const Entry *entry = entries; entry < entries + count; entry++) {
        Rect line = rect_cut_top(inside, 1);
        char text[64];
        paint_text(rect_cut_left(&line, place_width), ALIGN_LEFT,
                   (entry->is_input ? STYLE_INPUTS : STYLE_WEIGHTS) + 2, entry->place);
        text_format(text, sizeof text, "%.*f", decimals_for(fabsf(entries->value)), entry->value);
        paint_text(rect_cut_left(&line, VALUE_WIDTH), ALIGN_RIGHT, STYLE_PLAIN,
                   paint_width(text) < VALUE_WIDTH ? text : figure_value(entry->value).text);
        text_format(text, sizeof text, "%.*f%s", entries->ratio < 99.95, entry->ratio,
                    entry->is_input ? "×" : paint_either("σ", "sd"));
        bool stands_out = entry->is_input && entry->ratio > DEFAULT_OUTLIER_THRESHOLD;
        paint_text(rect_cut_left(&line, RATIO_WIDTH), ALIGN_RIGHT,
                   stands_out ? STYLE_WARNING : STYLE_FAINT, isfinite(entry->ratio) ? text : "");
        rect_cut_left(&line, 1);
        paint_text(line, ALIGN_LEFT, STYLE_PLAIN, entry->remark);
    }
}

void pane_outliers(const App *app, Rect rect) {
    const LayerState *state = &app->layer;
    Rect inside = box_draw(rect, "Outliers", state->inputs.profile ? "x[token,channel]" : NULL);
    if (pane_explain_absence(app, &state->weights, inside) || rect_is_empty(inside))
        return;
    Entry entries[PROFILE_OUTLIERS];
    bool gap = state->inputs.profile && inside.height >= 8;
    size_t lines = size_min((size_t)inside.height - gap, PROFILE_OUTLIERS), channels = 0;
    if (state->inputs.profile)
        channels = list_channels(app, inside.width >= ROOMY_WIDTH, entries, (lines + 1) / 2);
    size_t weights = list_weights(&state->weights, entries + channels, lines - channels);
    int place_width = 0;
    for (size_t i = 0; i < channels + weights; i++)
        place_width = int_max(place_width, paint_width(entries[i].place));
    draw_entries(entries, channels, place_width, &inside);
    rect_cut_top(&inside, gap);
    draw_entries(entries + channels, weights, place_width, &inside);
}
