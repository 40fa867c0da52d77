#include "tui/fitting.h"

#include <stdlib.h>

#include "tui/app.h"

const Target *app_target(const App *app) {
    return app->study_options->target;
}

const char *fitting_problem(const App *app, size_t layer, const PtqScheme *scheme) {
    if (layer != NO_LAYER)
        return target_problem(app_target(app), app->model, layer, scheme);
    const char *problem = ptq_scheme_problem(scheme), *first = NULL;
    if (problem)
        return problem;
    for (size_t i = 0; i < app->model->layer_count; i++) {
        PtqScheme own = ptq_scheme_is_ggml(scheme) ? *scheme : scheme_fit(app->model, i, scheme);
        if (!scores_in_scope(app, i))
            continue;
        problem = target_problem(app_target(app), app->model, i, &own);
        if (!problem)
            return NULL;
        first = first ? first : problem;
    }
    return first;
}

PtqScheme fitting_scheme(const App *app, size_t layer, const PtqScheme *scheme) {
    PtqScheme fitted = scheme_fit(app->model, layer, scheme);
    if (scheme_problem(app->model, layer, &fitted) || !fitting_problem(app, layer, &fitted))
        return fitted;
    Ladder ladder = app_target(app)->ladder(app->model, layer);
    const PtqScheme *nearest = ladder.schemes;
    for (const PtqScheme *rung = nearest; rung < ladder.schemes + ladder.count; rung++)
        if (abs(rung->bits - scheme->bits) < abs(nearest->bits - scheme->bits))
            nearest = rung;
    return ladder.count ? scheme_fit(app->model, layer, nearest) : scheme_keep();
}

bool fitting_can_move(App *app, const PtqScheme *scheme, SchemeStep *move) {
    if (!ptq_scheme_is_ggml(scheme) || move == step_bits)
        return true;
    app_say(app, TONE_WARNING, "A ggml type fixes that; - and + choose another type.");
    return false;
}

bool fitting_step(App *app, size_t layer, PtqScheme *scheme, SchemeStep *move, int step) {
    if (!fitting_can_move(app, scheme, move))
        return false;
    PtqScheme next = *scheme;
    const char *refusal = NULL;
    for (int i = 0; i < LONGEST_LADDER; i++) {
        move(&next, step);
        const char *problem = fitting_problem(app, layer, &next);
        if (!problem && !ptq_scheme_equal(&next, scheme)) {
            *scheme = next;
            return true;
        }
        refusal = refusal ? refusal : problem;
    }
    if (refusal)
        app_say(app, TONE_WARNING, "%s", refusal);
    return false;
}

static bool has_width(const Ladder *ladder, const PtqScheme *scheme) {
    for (size_t i = 0; i < ladder->count; i++)
        if (ladder->schemes[i].bits == scheme->bits && ladder->schemes[i].ggml == scheme->ggml)
            return true;
    return false;
}

Ladder fitting_rungs(const App *app) {
    Ladder rungs = {0};
    for (size_t i = 0; i < app->model->layer_count; i++) {
        Ladder own = app_target(app)->ladder(app->model, i);
        for (size_t j = 0; j < own.count; j++)
            if (!has_width(&rungs, &own.schemes[j]) && scores_in_scope(app, i))
                ladder_add(&rungs, &own.schemes[j]);
    }
    return rungs.count ? rungs : ladder_default();
}
