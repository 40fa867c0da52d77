#include "tui/scores.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "tui/app.h"
#include "tui/widgets/figures.h"

bool scores_init(Scores *scores, const Model *model, Error *error) {
    scores->layers = memory_new(model->layer_count, sizeof *scores->layers, error);
    scores->layer_count = model->layer_count;
    return scores->layers != NULL;
}

void scores_free(Scores *scores) {
    for (size_t i = 0; scores->layers && i < scores->layer_count; i++) {
        for (size_t j = 0; j < scores->layers[i].count; j++)
            free(scores->layers[i].scores[j].measured);
        free(scores->layers[i].scores);
    }
    free(scores->layers);
}

static Score *find(const LayerScores *layer, const char *scheme) {
    for (size_t i = 0; i < layer->count; i++)
        if (strcmp(layer->scores[i].result.scheme, scheme) == 0)
            return &layer->scores[i];
    return NULL;
}

const Score *scores_find_spelled(const App *app, size_t layer, const PtqScheme *scheme,
                                 Spelling *last) {
    if (!last->text[0] || !ptq_scheme_equal(&last->scheme, scheme)) {
        last->scheme = *scheme;
        ptq_scheme_format(scheme, last->text);
    }
    return find(&app->scores.layers[layer], last->text);
}

const Score *scores_find(const App *app, size_t layer, const PtqScheme *scheme) {
    return scores_find_spelled(app, layer, scheme, &(Spelling){0});
}

double scores_kl_spelled(const App *app, size_t layer, const PtqScheme *scheme, Spelling *last) {
    const Score *score = scores_find_spelled(app, layer, scheme, last);
    return scheme->method == PTQ_KEEP ? 0 : score ? score->result.predicted_kl : NAN;
}

double scores_kl(const App *app, size_t layer, const PtqScheme *scheme) {
    return scores_kl_spelled(app, layer, scheme, &(Spelling){0});
}

const Provisional *scores_provisional(const App *app, size_t layer, const PtqScheme *scheme) {
    const Provisional *latest = &app->scores.layers[layer].provisional;
    return latest->tokens && ptq_scheme_equal(&latest->scheme, scheme) ? latest : NULL;
}

static double ranking_kl(const App *app, size_t layer, const PtqScheme *scheme, Spelling *last) {
    const Score *score = scores_find_spelled(app, layer, scheme, last);
    return score && !isnan(score->result.measured_kl) ? score->result.measured_kl
                                                      : scores_kl_spelled(app, layer, scheme, last);
}

size_t scores_rank(const App *app, size_t layer, const PtqScheme *asked, size_t *count) {
    Spelling last = {0};
    PtqScheme scheme = effort_scheme(app, app->effort, layer, asked);
    double own = ranking_kl(app, layer, &scheme, &last);
    if (!(own > 0) || !app_in_scope(app, layer))
        return 0;
    size_t rank = 1;
    *count = 0;
    for (size_t first = 0; first < app->model->layer_count;
         first = layer_stack_end(app->model, first)) {
        if (!app_in_scope(app, first))
            continue;
        scheme = effort_scheme(app, app->effort, first, asked);
        for (size_t i = first; i < layer_stack_end(app->model, first); i++) {
            double kl = ranking_kl(app, i, &scheme, &last);
            if (isnan(kl))
                return 0;
            rank += kl > own;
            ++*count;
        }
    }
    return rank;
}

static void add(App *app, Event *event) {
    LayerScores *layer = &app->scores.layers[event->layer];
    Score *score = find(layer, event->result.scheme);
    if (!score) {
        if (!memory_reserve(&layer->scores, &layer->capacity, layer->count + 1, sizeof *score,
                            &event->error)) {
            app_say(app, TONE_ERROR, "%s", event->error.message);
            return;
        }
        score = &layer->scores[layer->count++];
        score->measured = NULL;
    }
    score->result = event->result;
    if (event->data.measured) {
        free(score->measured);
        score->measured = event->data.measured;
        event->data.measured = NULL;
    }
}

static void receive_measurement(App *app, Event *event) {
    const Measured *measured = event->data.measured;
    if (!measured || measured->ticket == app->scores.ticket)
        app->scores.ticket = 0;
    if (!measured) {
        app_say(app, TONE_ERROR, "%s", event->error.message);
        return;
    }
    add(app, event);
    bool estimate = ptq_scheme_is_approximate(&app->scores.measured_scheme);
    if (app->view != &layer_view && result_is_mispredicted(&event->result))
        app_say(app, TONE_WARNING, "%s measures %s, far from the predicted %s.",
                event->result.layer, figure_kl(event->result.measured_kl, estimate).text,
                figure_kl(event->result.predicted_kl, estimate).text);
}

void scores_receive(App *app, Event *event) {
    Scores *scores = &app->scores;
    if (event->kind == EVENT_MEASURED)
        receive_measurement(app, event);
    if (event->kind == EVENT_PROVISIONAL)
        scores->layers[event->layer].provisional = event->provisional;
    if (event->kind != EVENT_SCORE && event->kind != EVENT_SWEPT)
        return;
    if (event->failed)
        text_format(scores->problem, sizeof scores->problem, "%s", event->error.message);
    if (event->kind == EVENT_SWEPT)
        scores->stopped = event->failed;
    else if (event->failed)
        scores->layers[event->layer].failed = true;
    else
        add(app, event);
}

void scores_want(const App *app, Candidates *candidates, size_t first, size_t end,
                 const PtqScheme *scheme) {
    PtqScheme fitted = constraints_scheme(app, first, scheme);
    Spelling last = {0};
    if (constraints_problem(app, first, &fitted))
        return;
    SchemeList before = {0}, after = {{fitted}, 1}; /* of the latest list; most are the same */
    for (size_t i = first; i < end; i++) {
        SchemeList *choices = &candidates->layers[i].choices;
        if (scores_find_spelled(app, i, &fitted, &last))
            continue;
        if (!scheme_lists_equal(choices, &before)) {
            before = after = *choices;
            scheme_list_add(&after, &fitted);
        }
        if (choices->count < after.count)
            choices->schemes[choices->count++] = fitted;
    }
}

/* What the view on show lacks, if it shows provisional figures. Short of memory, it does without.
 */
static Candidates *want_shown(const App *app) {
    Error ignored;
    Candidates *shown = app->view->focus ? candidates_new(app->model, &ignored) : NULL;
    if (!shown)
        return NULL;
    shown->target = app_target(app);
    bool lacks = false;
    for (size_t i = 0; i < app->model->layer_count; i++) {
        app->view->want_scores(app, shown, i);
        lacks |= shown->layers[i].choices.count > 0;
    }
    if (lacks)
        return shown;
    free(shown);
    return NULL;
}

void scores_sweep(App *app) {
    Error error;
    Candidates *candidates = candidates_new(app->model, &error);
    if (!candidates) {
        app_say(app, TONE_ERROR, "%s", error.message);
        return;
    }
    candidates->target = app_target(app);
    app->scores.problem[0] = '\0';
    app->scores.stopped = false;
    for (size_t i = 0; i < app->model->layer_count; i++) {
        app->scores.layers[i].failed = false;
        for (const View *const *view = views; *view; view++)
            if ((*view)->want_scores)
                (*view)->want_scores(app, candidates, i);
    }
    app_send(app, &(Task){.kind = TASK_SWEEP, .candidates = candidates, .shown = want_shown(app)});
}

const char *scores_problem(const App *app) {
    return app->scores.problem;
}

bool scores_can_measure(App *app) {
    if (!model_can_run(app->model))
        app_say(app, TONE_WARNING, "A layer file has no model to run, so no KL to measure.");
    return model_can_run(app->model);
}

void scores_measure(App *app, size_t layer, const PtqScheme *scheme) {
    if (!scores_can_measure(app))
        return;
    app->scores.measured_layer = layer;
    app->scores.measured_scheme = *scheme;
    app->scores.ticket =
        app_send(app, &(Task){.kind = TASK_MEASURE, .layer = layer, .scheme = *scheme});
}

bool scores_is_measuring(const App *app, size_t layer, const PtqScheme *scheme) {
    return app->scores.ticket && app->scores.measured_layer == layer &&
           ptq_scheme_equal(&app->scores.measured_scheme, scheme);
}
