#include "inspect/provisional.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "calibrate/labels.h"
#include "forward/embed.h"
#include "forward/experts.h"
#include "forward/pointwise.h"
#include "inspect/rough_kl.h"
#include "study/study_private.h"

/* Many short windows, since their first tokens can hold half of the KL. */
enum { WINDOWS = 8, WINDOW_TOKENS = 64, MOST_TOKENS = WINDOWS * WINDOW_TOKENS };

typedef struct {
    const Model *model;
    const PtqScheme *schemes;
    const ProvisionalObserver *observer;
    Precision precision;
    size_t length, tokens, calibrated;
    int32_t ids[MOST_TOKENS];
    TokenShare shares[MOST_TOKENS];
    float *states;   /* [stages + 1, tokens, width]: each stage's input, then the head's */
    float *gradient; /* of the latest state that the backward pass has reached */
    double head_kl;  /* of a tied table, which waits for its look-ups */
    ProgressPart part;
    Progress progress;
} Round;

double provisional_operations(const Model *model) {
    enum { PASSES = 3 }; /* forward; and backward, which runs each stage again */
    size_t tokens = MOST_TOKENS;
    double operations =
        4 * (double)tokens * (double)model->layers[model->head_layer].weight->elements;
    for (size_t stage = 0; stage < model->stage_count; stage++)
        operations += PASSES * stage_cost(model, stage, WINDOW_TOKENS, tokens).operations;
    return operations;
}

/* A short window is the first token of one of the probe's, and a stretch of the rest: its start,
 * unless that has served already. */
static void cut_windows(Round *r, const Windows *probe, size_t round) {
    size_t uses = size_divide_up(WINDOWS, probe->count),
           apart = size_divide_up(probe->count, WINDOWS);
    for (size_t i = 0; i < WINDOWS; i++) {
        const int32_t *whole = probe->ids + (i * probe->count / WINDOWS + round % apart) %
                                                probe->count * probe->length;
        size_t skipped = (round / apart * uses + i % uses) * (r->length - 1);
        r->ids[i * r->length] = whole[0];
        for (size_t t = 1; t < r->length; t++)
            r->ids[i * r->length + t] = whole[1 + (skipped + t - 1) % (probe->length - 1)];
    }
}

/* A window's early tokens are unlike the others, so they stand only for themselves, and the later
 * ones for all the rest of a whole window. */
static void assign_shares(Round *r, size_t whole_length) {
    size_t early = size_max(1, r->length / 8);
    double rest = (double)(whole_length - early) / (double)(r->length - early);
    for (size_t t = 0; t < r->tokens; t++) {
        double stands_for = t % r->length < early ? 1 : rest;
        r->shares[t] = (TokenShare){(float)(stands_for / (double)(WINDOWS * whole_length)),
                                    t % r->length == 0};
    }
}

static float *state(const Round *r, size_t stage) {
    return r->states + stage * r->tokens * r->model->stages[0].input_width;
}

static bool is_wanted(const Round *r, size_t layer) {
    return layer != NO_LAYER && r->schemes[layer].method != PTQ_KEEP;
}

static bool any_is_wanted(const Round *r, size_t first, size_t count) {
    for (size_t layer = first; layer < first + count; layer++)
        if (is_wanted(r, layer))
            return true;
    return false;
}

static LayerTokens all_tokens(const Round *r, const float *inputs, const float *gradients) {
    return (LayerTokens){r->tokens, r->calibrated, r->shares, inputs, .gradients = gradients};
}

static void announce(const Round *r, size_t layer, double kl) {
    r->observer->figure(r->observer->context, layer, isfinite(kl) ? kl : NAN, r->tokens);
}

/* A layer that fails gets NaN, and leaves it to its final figure to tell why. */
static bool estimate(const Round *r, size_t layer, const LayerTokens *tokens, double *kl,
                     Error *error) {
    if (rough_kl(r->model, layer, &r->schemes[layer], tokens, kl, &r->progress, error))
        return true;
    *kl = NAN;
    return error->kind != ERROR_CANCELLED;
}

static bool score(const Round *r, size_t layer, const LayerTokens *tokens, Error *error) {
    double kl;
    if (!is_wanted(r, layer))
        return true;
    if (!estimate(r, layer, tokens, &kl, error))
        return false;
    announce(r, layer, kl);
    return true;
}

/* The stage after it has run up to value `last`, or NULL. */
static Stage *run_stage(Round *r, size_t index, size_t last, Error *error) {
    if (!progress_step(&r->progress, r->part.stage, 0, 0, error))
        return NULL;
    r->part.done++;
    Stage *stage = stage_new(r->model, index, r->length, r->precision, error);
    if (stage && stage_forward(stage, state(r, index), WINDOWS, last, &r->progress, error))
        return stage;
    stage_free(stage);
    return NULL;
}

static bool go_forward(Round *r, Error *error) {
    if (!embed(r->model, r->ids, r->tokens, r->length, r->states, error))
        return false;
    for (size_t index = 0; index < r->model->stage_count; index++) {
        size_t last = r->model->stages[index].count;
        Stage *stage = run_stage(r, index, last, error);
        if (!stage)
            return false;
        stage_copy_value(stage, last, state(r, index + 1));
        stage_free(stage);
    }
    return true;
}

static bool turn_at_head(Round *r, size_t seed, Error *error) {
    const Model *model = r->model;
    const Layer *head = &model->layers[model->head_layer];
    LayerTokens tokens = all_tokens(r, state(r, model->stage_count), NULL);
    AUTO_FREE double *squares = memory_new(head->rows, sizeof *squares, error);
    if (!squares || !labels_backward(model, r->precision, tokens.inputs, r->tokens, seed,
                                     r->gradient, squares, &r->progress, error))
        return false;
    for (size_t t = 0; t < r->tokens; t++) {
        float *row = r->gradient + t * head->columns;
        scale_row(row, sqrtf(r->shares[t].share), head->columns, row);
    }
    for (size_t row = 0; row < head->rows; row++)
        squares[row] /= (double)r->tokens;
    tokens.squares = squares;
    if (!layer_is_table(head))
        return score(r, model->head_layer, &tokens, error);
    return !is_wanted(r, model->head_layer) ||
           estimate(r, model->head_layer, &tokens, &r->head_kl, error);
}

/* A copy of a value, or of its gradient. */
static float *copy_of(const Round *r, const Stage *stage, size_t value, bool of_gradient,
                      Error *error) {
    const Program *program = &r->model->stages[stage_index(stage)];
    float *copy = memory_floats(r->tokens, program_width(program, value), error);
    if (copy)
        (of_gradient ? stage_copy_gradient : stage_copy_value)(stage, value, copy);
    return copy;
}

static bool score_expert(const Round *r, ExpertPass *pass, const float *x, const float *dy,
                         Error *error) {
    TokenShare shares[MOST_TOKENS];
    LayerTokens tokens = {pass->count, r->calibrated, .shares = shares};
    for (size_t i = 0; i < pass->count; i++)
        shares[i] = r->shares[pass->tokens[i]];
    expert_pass_gather(pass, x);
    if (pass->count && !(expert_pass_hidden(pass, &r->progress, error) &&
                         expert_pass_gradients(pass, dy, &r->progress, error)))
        return false;
    for (ExpertPart part = 0; part < EXPERT_PARTS; part++) {
        tokens.inputs = part == EXPERT_DOWN ? pass->hidden : pass->x;
        tokens.gradients = pass->gradients[part];
        if (!score(r, model_expert_layer(r->model, pass->stage, pass->expert, part), &tokens,
                   error))
            return false;
    }
    return true;
}

static bool score_experts(const Round *r, const Stage *stage, const Step *step, const float *x,
                          const float *dy, Error *error) {
    AUTO_FREE float *routing = copy_of(r, stage, step->inputs[1], false, error);
    AUTO_FREE ExpertPass *pass =
        expert_pass_new(r->model, stage_index(stage), r->tokens, r->precision, error);
    bool ok = routing && pass;
    for (size_t expert = 0; ok && expert < r->model->architecture.experts.count; expert++) {
        expert_pass_route(pass, expert, routing, r->tokens);
        ok = score_expert(r, pass, x, dy, error);
    }
    return ok;
}

static bool score_step(const Round *r, const Stage *stage, size_t index, Error *error) {
    const Step *step = &r->model->stages[stage_index(stage)].steps[index];
    size_t layers = step->operation == OP_EXPERTS
                        ? EXPERT_PARTS * r->model->architecture.experts.count
                        : step->operation == OP_LINEAR;
    if (!any_is_wanted(r, step->layer, layers))
        return true;
    AUTO_FREE float *x = copy_of(r, stage, step->inputs[0], false, error);
    AUTO_FREE float *dy = copy_of(r, stage, index + 1, true, error);
    if (!x || !dy)
        return false;
    LayerTokens tokens = all_tokens(r, x, dy);
    return step->operation == OP_EXPERTS ? score_experts(r, stage, step, x, dy, error)
                                         : score(r, step->layer, &tokens, error);
}

static bool go_back_through(Round *r, size_t index, Error *error) {
    Stage *stage = run_stage(r, index, stage_backward_needs(r->model, index), error);
    bool ok = stage && stage_backward(stage, r->gradient, &r->progress, error);
    r->part.done++;
    if (ok)
        stage_copy_gradient(stage, 0, r->gradient);
    for (size_t step = 0; ok && step < r->model->stages[index].count; step++)
        ok = score_step(r, stage, step, error);
    stage_free(stage);
    return ok;
}

static bool score_table(const Round *r, size_t layer, Error *error) {
    const Model *model = r->model;
    if (!is_wanted(r, layer))
        return true;
    const Layer *table = &model->layers[layer];
    bool is_tokens = layer == model->tokens_layer;
    AUTO_FREE float *vectors = memory_floats(r->tokens, table->columns, error);
    AUTO_FREE float *narrow =
        is_tokens ? embed_widen_backward(model, r->gradient, r->tokens, error) : NULL;
    if (!vectors || (is_tokens && !narrow) ||
        !embed_table(table, r->ids, r->tokens, r->length, vectors, error))
        return false;
    LayerTokens tokens = all_tokens(r, vectors, is_tokens ? narrow : r->gradient);
    double kl;
    if (!rough_look_up_kl(model, layer, &r->schemes[layer], &tokens, &kl, error))
        kl = NAN;
    announce(r, layer, layer == model->head_layer ? kl + r->head_kl : kl);
    return true;
}

bool study_provisional_round(Study *study, const PtqScheme *schemes, size_t round,
                             const ProvisionalObserver *observer, const Progress *progress,
                             Error *error) {
    if (!study_need_calibration(study, progress, error))
        return false;
    const Model *model = study->model;
    const Windows *probe = study->probe.windows;
    Round r = {
        model,
        schemes,
        observer,
        study->probe.precision,
        .length = size_min(WINDOW_TOKENS, probe->length),
        .part = {progress, round ? "refining" : "ranking", 0, 3.0 * (double)model->stage_count}};
    r.progress = progress_part(&r.part);
    r.tokens = WINDOWS * r.length;
    r.calibrated = windows_tokens(&study->calibration_text.windows);
    cut_windows(&r, probe, round);
    assign_shares(&r, probe->length);
    size_t size =
        r.tokens * size_max(model->stages[0].input_width, model->layers[model->head_layer].columns);
    r.states = memory_floats(model->stage_count + 1, size, error);
    r.gradient = memory_new(size, sizeof(float), error);
    bool ok = r.states && r.gradient && go_forward(&r, error);
    ok = ok && turn_at_head(&r, study->options.seed + round, error);
    for (size_t index = model->stage_count; ok && index-- > 0;)
        ok = go_back_through(&r, index, error);
    ok = ok && score_table(&r, model->positions_layer, error);
    ok = ok && score_table(&r, model->tokens_layer, error);
    free(r.states);
    free(r.gradient);
    return ok;
}
