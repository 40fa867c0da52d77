/* The Layer view's keys for changing and pinning the scheme. */
#include "base/memory.h"
#include "tui/app.h"
#include "tui/scheme_steps.h"

enum { LONGEST_LADDER = 16 };

/* Steps until the scheme on show changes, passing over those that the layer refuses. */
static void change_scheme(App *app, SchemeStep *move, int step) {
    LayerState *state = &app->layer;
    PtqScheme candidate = state->scheme;
    const char *refusal = NULL;
    for (int i = 0; i < LONGEST_LADDER; i++) {
        move(&candidate, step);
        PtqScheme fitted = layer_fit_scheme(app, candidate);
        bool same = ptq_scheme_equal(&fitted, &state->rows[0].scheme);
        bool clip_lost = move == step_clip && fitted.clip.mode != candidate.clip.mode;
        if (!same && !clip_lost && !study_scheme_problem(app->model, state->index, &fitted)) {
            state->scheme = candidate;
            layer_update_rows(app);
            return;
        }
        if (!refusal && (!same || move == step_method))
            refusal = study_scheme_problem(app->model, state->index, &candidate);
    }
    if (refusal)
        app_say(app, TONE_WARNING, "%s", refusal);
}

static void change_gptq_setting(App *app, SchemeStep *move, int step) {
    if (app->layer.rows[0].scheme.method == PTQ_GPTQ)
        change_scheme(app, move, step);
    else
        app_say(app, TONE_WARNING, "Only gptq has an order and damping.");
}

static void change_bits(App *app, int step) {
    change_scheme(app, step_bits, step);
}

static void change_granularity(App *app, int step) {
    change_scheme(app, step_granularity, step);
}

static void change_group_size(App *app, int step) {
    change_scheme(app, step_group_size, step);
}

static void change_clip(App *app, int step) {
    change_scheme(app, step_clip, step);
}

static void change_method(App *app, int step) {
    change_scheme(app, step_method, step);
}

static void change_symmetry(App *app, int step) {
    change_scheme(app, step_symmetry, step);
}

static void change_order(App *app, int step) {
    change_gptq_setting(app, step_order, step);
}

static void change_damping(App *app, int step) {
    change_gptq_setting(app, step_damping, step);
}

static bool accept_scheme(App *app, const char *text) {
    PtqScheme scheme;
    char reason[256];
    const char *problem = ptq_scheme_parse(&scheme, text, reason, sizeof reason)
                              ? study_scheme_problem(app->model, app->layer.index, &scheme)
                              : reason;
    if (problem) {
        app_say(app, TONE_ERROR, "%s", problem);
        return false;
    }
    app->layer.scheme = scheme;
    layer_update_rows(app);
    return true;
}

static void type_scheme(App *app, int step) {
    static const Question question = {"scheme: ", .accept = accept_scheme};
    char text[PTQ_SCHEME_TEXT];
    (void)step;
    app_ask(app, &question, ptq_scheme_format(&app->layer.rows[0].scheme, text));
}

static void toggle_pin(App *app, int step) {
    (void)step;
    LayerState *state = &app->layer;
    const SchemeRow *current = &state->rows[0];
    if (current->pinned) {
        size_t kept = 0;
        for (size_t i = 0; i < state->pin_count; i++) {
            PtqScheme fitted = layer_fit_scheme(app, state->pins[i]);
            if (!ptq_scheme_equal(&fitted, &current->scheme))
                state->pins[kept++] = state->pins[i];
        }
        state->pin_count = kept;
    } else if (state->pin_count < MAX_PINS) {
        state->pins[state->pin_count++] = current->scheme;
    } else {
        app_say(app, TONE_WARNING, "%d schemes are pinned already; P drops them.", MAX_PINS);
    }
    layer_update_rows(app);
}

static void drop_pins(App *app, int step) {
    (void)step;
    app->layer.pin_count = 0;
    layer_update_rows(app);
}

static const Action actions[] = {
    {{'+', '='}, {'-'}, change_bits, "fewer or more bits", HINT_MAIN, "-/+", "bits"},
    {{'g'}, {'G'}, change_granularity, "group, row, tensor, column", HINT_MAIN, "g", "granularity"},
    {{'>'}, {'<'}, change_group_size, "group size", HINT_EXTRA, "< >", "group"},
    {{'c'}, {'C'}, change_clip, "clipping", HINT_MAIN, "c", "clip"},
    {{'m'}, {0}, change_method, "gptq or round to nearest", HINT_MAIN, "m", "method"},
    {{'s'}, {0}, change_symmetry, "symmetric or not", HINT_MAIN, "s", "sym"},
    {{'o'}, .run = change_order, "gptq's column order"},
    {{'d'}, {'D'}, .run = change_damping, "gptq's damping"},
    {{'e', ':'}, {0}, type_scheme, "type a scheme", HINT_EXTRA, "e", "edit"},
    {{'p'}, {0}, toggle_pin, "pin or unpin, to compare", HINT_MAIN, "p", "pin"},
    {{'P'}, .run = drop_pins, "drop all pins"},
};
const ActionGroup layer_scheme_actions = {"Scheme", actions, COUNT_OF(actions)};
