/* The panes that chart a layer: its two histograms and the peaks by channel. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "tui/box.h"
#include "tui/chart.h"
#include "tui/figures.h"
#include "tui/layer_panes.h"

bool pane_explain_absence(const App *app, const Distribution *distribution, Rect inside) {
    if (distribution->profile)
        return false;
    if (distribution->failed)
        box_placeholder(inside, STYLE_BAD, "could not be read");
    else if (distribution == &app->layer.weights)
        box_placeholder(inside, STYLE_FAINT, "…");
    else if (model_has_input(app->model, app->layer.index))
        box_placeholder(inside, STYLE_FAINT,
                        app->paused ? "paused" : paint_either("calibrating…", "calibrating..."));
    else if (model_can_run(app->model))
        box_placeholder(inside, STYLE_FAINT, "This layer has no input activations.");
    else
        box_placeholder(inside, STYLE_FAINT, "The file has no NAME.input for this layer.");
    return true;
}

static Style bin_style(const Trial *grid, double low, double high, Style usual) {
    if (!grid || !(grid->clipped > 0))
        return usual;
    double middle = (low + high) / 2;
    if (middle < grid->low || middle > grid->high)
        return STYLE_BAD;
    return middle < grid->typical_low || middle > grid->typical_high ? STYLE_WARNING : usual;
}

static void draw_bins(const App *app, const Profile *profile, double low, double high,
                      const Trial *grid, Style style, Rect plot) {
    Error error;
    double *counts = memory_new((size_t)plot.width, sizeof *counts, &error);
    if (counts && profile_histogram(profile, low, high, counts, (size_t)plot.width, &error)) {
        double most = 0, step = (high - low) / plot.width;
        for (int x = 0; x < plot.width; x++)
            most = fmax(most, counts[x]);
        for (int x = 0; x < plot.width; x++)
            chart_bar(plot, x,
                      app->layer.linear ? counts[x] / most : log1p(counts[x]) / log1p(most),
                      bin_style(grid, low + x * step, low + (x + 1) * step, style));
    } else {
        box_placeholder(plot, STYLE_BAD, error.message);
    }
    free(counts);
}

static void draw_bounds(const Trial *grid, double low, double high, Rect plot, Axis *axis) {
    enum { CROWDED = 10, LABEL_SHIFT = 3 };
    int left = chart_column(grid->typical_low, low, high, plot.width);
    int right = chart_column(grid->typical_high, low, high, plot.width);
    int shift = right - left < CROWDED ? LABEL_SHIFT : 0;
    Style style = grid->clipped > 0 ? STYLE_WARNING : STYLE_FAINT;
    const char *word = grid->clipped > 0 ? "clip" : "grid";
    chart_marker(plot, left, style);
    chart_marker(plot, right, style);
    axis_label(axis, left - shift, style, word);
    axis_label(axis, right + 1 + shift, style, word);
}

/* `grid` may be NULL. */
static void draw_histogram(const App *app, const Profile *profile, const Trial *grid, Style style,
                           Rect plot) {
    if (rect_is_empty(plot))
        return;
    double low = profile->low, high = profile->high;
    if (low == high) {
        low -= fmax(fabs(low), 1);
        high += fmax(fabs(high), 1);
    }
    Axis axis = {.line = rect_cut_bottom(&plot, plot.height >= 2)};
    axis_label(&axis, 0, STYLE_FAINT, figure_value(low).text);
    axis_label(&axis, plot.width - 1, STYLE_FAINT, figure_value(high).text);
    if (grid)
        draw_bounds(grid, low, high, plot, &axis);
    axis_label(&axis, chart_column(0, low, high, plot.width), STYLE_FAINT, "0");
    draw_bins(app, profile, low, high, grid, style, plot);
}

/* A label and its figure, if both fit. */
static void draw_statistic(Rect *line, const char *label, Style style, const char *figure) {
    if (paint_width(label) + 1 + paint_width(figure) > line->width)
        return;
    paint_left(line, STYLE_FAINT, "%s ", label);
    paint_left(line, style, "%s", figure);
    rect_cut_left(line, 2);
}

static void draw_moments(Rect *line, const Summary *summary) {
    draw_statistic(line, paint_either("σ", "sd"), STYLE_PLAIN,
                   figure_value(summary->deviation).text);
    draw_statistic(line, line->width >= 36 ? "kurtosis" : "kurt", STYLE_PLAIN,
                   figure_value(summary->kurtosis).text);
}

static const char *scale_name(const App *app) {
    return app->layer.linear ? "linear" : "log";
}

void pane_weights(const App *app, Rect rect) {
    const LayerState *state = &app->layer;
    Rect inside = box_draw(rect, "Weights", scale_name(app));
    if (pane_explain_absence(app, &state->weights, inside))
        return;
    const Trial *grid = state->has_grid && isfinite(state->grid.low) ? &state->grid : NULL;
    Rect line = rect_cut_bottom(&inside, inside.height >= 4);
    draw_histogram(app, state->weights.profile, grid, STYLE_WEIGHTS, inside);
    draw_moments(&line, &state->weights.summary);
    if (grid) {
        char share[16];
        double percent = 100 * grid->clipped;
        text_format(share, sizeof share, "%.*f%%", percent > 0 ? 1 + (percent < 0.1) : 0, percent);
        draw_statistic(&line, "clipped", percent > 0 ? STYLE_WARNING : STYLE_PLAIN, share);
    }
}

static double outlier_level(const Distribution *distribution) {
    return DEFAULT_OUTLIER_THRESHOLD * distribution->summary.median_peak;
}

void pane_inputs(const App *app, Rect rect) {
    const Distribution *inputs = &app->layer.inputs;
    Rect inside = box_draw(rect, "Input activations", scale_name(app));
    if (pane_explain_absence(app, inputs, inside))
        return;
    Rect line = rect_cut_bottom(&inside, inside.height >= 4);
    draw_histogram(app, inputs->profile, NULL, STYLE_INPUTS, inside);
    size_t above = profile_channels_above(inputs->profile, outlier_level(inputs));
    paint_left(&line, above ? STYLE_WARNING : STYLE_PLAIN, "%zu", above);
    paint_left(&line, STYLE_FAINT, " channel%s above %g× the median", above == 1 ? "" : "s",
               DEFAULT_OUTLIER_THRESHOLD);
    if (line.width > 16) {
        paint_right(&line, STYLE_PLAIN, "%s", figure_value(inputs->summary.kurtosis).text);
        paint_right(&line, STYLE_FAINT, "kurtosis ");
    }
}

void pane_peaks(const App *app, Rect rect) {
    bool of_inputs = model_has_input(app->model, app->layer.index);
    const Distribution *source = of_inputs ? &app->layer.inputs : &app->layer.weights;
    char detail[48];
    text_format(detail, sizeof detail, "max %s", figure_value(source->summary.peak).text);
    Rect plot = box_draw(rect, of_inputs ? "Peak by input channel" : "Peak weight by column",
                         source->profile ? detail : NULL);
    if (pane_explain_absence(app, source, plot) || rect_is_empty(plot))
        return;
    const Profile *profile = source->profile;
    Axis axis = {.line = rect_cut_bottom(&plot, plot.height >= 4)};
    for (int x = 0; x < plot.width; x++) {
        size_t first = profile->columns * x / plot.width, top = first;
        for (size_t i = first; i < profile->columns * (x + 1) / plot.width; i++)
            if (channel_peak(&profile->channels[i]) > channel_peak(&profile->channels[top]))
                top = i;
        double peak = channel_peak(&profile->channels[top]);
        Style usual = of_inputs ? STYLE_INPUTS : STYLE_WEIGHTS;
        chart_bar(plot, x, peak / source->summary.peak,
                  peak > outlier_level(source) ? STYLE_WARNING : usual);
        if (peak == source->summary.peak ||
            peak > fmax(outlier_level(source), source->summary.peak / 2))
            axis_label(&axis, x, STYLE_PLAIN, text_format(detail, sizeof detail, "%zu", top));
    }
    axis_label(&axis, 0, STYLE_FAINT, "0");
    axis_label(&axis, plot.width - 1, STYLE_FAINT,
               text_format(detail, sizeof detail, "%zu", (size_t)profile->columns - 1));
}
