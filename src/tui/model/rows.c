/* The Model view's rows and cells, from the scores. */
#include <math.h>

#include "base/memory.h"
#include "tui/app.h"

PtqScheme model_view_scheme(const App *app, size_t layer) {
    return effort_scheme(app, app->effort, layer, &app->map.scheme);
}

/* Projections that never meet in one block share a column, so blocks of any kind line up. */
static int column_of(const Layer *layer) {
    static const int columns[SLOT_COUNT] = {[SLOT_KEY] = 1,
                                            [SLOT_DELTA_GATE] = 1,
                                            [SLOT_VALUE] = 2,
                                            [SLOT_DELTA_BETA] = 2,
                                            [SLOT_DELTA_DECAY] = 3,
                                            [SLOT_ATTENTION_OUTPUT] = 4,
                                            [SLOT_DELTA_OUTPUT] = 4,
                                            [SLOT_GATE] = 5,
                                            [SLOT_GATE_UP] = 5,
                                            [SLOT_SHARED_GATE] = 5,
                                            [SLOT_UP] = 6,
                                            [SLOT_SHARED_UP] = 6,
                                            [SLOT_DOWN] = 7,
                                            [SLOT_SHARED_DOWN] = 7,
                                            [SLOT_EXPERT_GATE] = 8,
                                            [SLOT_EXPERT_UP] = 9,
                                            [SLOT_EXPERT_DOWN] = 10,
                                            [SLOT_PER_LAYER_GATE] = 9,
                                            [SLOT_PER_LAYER_OUTPUT] = 10};
    return layer->role == ROLE_BLOCK ? columns[layer->slot] : -1;
}

/* What the experts of a stack have in common, or a layer has by itself. */
typedef struct {
    PtqScheme scheme;
    Spelling spelling;
    bool in_scope, is_refused;
    double bytes;
} Stack;

static Stack describe_stack(const App *app, size_t first) {
    PtqScheme scheme = model_view_scheme(app, first);
    return (Stack){.scheme = scheme,
                   .in_scope = app_in_scope(app, first),
                   .is_refused =
                       !app_in_scope(app, first) || constraints_problem(app, first, &scheme),
                   .bytes = ceil(layer_bits(&app->model->layers[first], &scheme) / 8)};
}

static ModelRow describe(const App *app, size_t index, Stack *stack, const Result *unknown) {
    const Layer *layer = &app->model->layers[index];
    const Score *score = scores_find_spelled(app, index, &stack->scheme, &stack->spelling);
    const Result *result = score ? &score->result : unknown;
    double error = isnan(result->output_error) ? result->weight_error : result->output_error;
    const Provisional *provisional =
        score || stack->is_refused ? NULL : scores_provisional(app, index, &stack->scheme);
    double kl = provisional ? provisional->kl : result->predicted_kl;
    size_t opened = app->map.opened_experts;
    bool is_shown = opened == NO_LAYER || (layer_is_expert(layer) && layer->fusion_id == opened);
    return (ModelRow){
        .layer = index,
        .is_shown = is_shown,
        .is_listed = is_shown && stack->in_scope && layer_matches_search(layer, app->map.filter),
        .line = (int)(opened == NO_LAYER ? layer->stage : layer->expert),
        .column = column_of(layer),
        .figures = {(double)index, kl, result->measured_kl, result_sqnr(error), result->kurtosis,
                    result->outlier_ratio, stack->bytes, result->expert_tokens},
        .provisional_tokens = provisional ? provisional->tokens : 0,
        .scored = score != NULL,
        .failed = !score &&
                  (app->scores.stopped || app->scores.layers[index].failed || stack->is_refused),
        .estimate = ptq_scheme_is_approximate(&stack->scheme),
        .mispredicted = result_is_mispredicted(result)};
}

/* KL and size add up; of the other figures, the worst stands for all. */
static void fold_experts(ModelRow *experts, size_t count) {
    ModelRow *all = experts;
    double *figures = all->figures;
    for (ModelRow *row = experts + 1; row < experts + count; row++) {
        figures[FIGURE_PREDICTED] += row->figures[FIGURE_PREDICTED];
        figures[FIGURE_SIZE] += row->figures[FIGURE_SIZE];
        figures[FIGURE_SQNR] = fmin(figures[FIGURE_SQNR], row->figures[FIGURE_SQNR]);
        figures[FIGURE_KURTOSIS] = fmax(figures[FIGURE_KURTOSIS], row->figures[FIGURE_KURTOSIS]);
        figures[FIGURE_OUTLIERS] = fmax(figures[FIGURE_OUTLIERS], row->figures[FIGURE_OUTLIERS]);
        all->provisional_tokens = size_max(all->provisional_tokens, row->provisional_tokens);
        all->scored &= row->scored;
        all->failed |= row->failed;
        all->estimate |= row->estimate;
        all->is_listed |= row->is_listed;
        row->is_shown = row->is_listed = false;
    }
    if (isnan(figures[FIGURE_PREDICTED])) /* as it is until every expert has a figure */
        all->provisional_tokens = 0;
    for (ModelFigure which = FIGURE_MEASURED; !all->scored && which < FIGURE_SIZE; which++)
        figures[which] = NAN;
    figures[FIGURE_MEASURED] = figures[FIGURE_TOKENS] = NAN;
    all->mispredicted = false;
    all->is_folded = true;
}

static void count_provisional(ModelViewState *state, const ModelRow *row) {
    if (!row->provisional_tokens)
        return;
    if (state->provisional_count++ == 0 || row->provisional_tokens < state->provisional_tokens)
        state->provisional_tokens = row->provisional_tokens;
}

void model_view_describe(App *app) {
    ModelViewState *state = &app->map;
    const Model *model = app->model;
    Result unknown = result_empty();
    state->row_count = state->scored_count = state->scope_count = state->measured_count = 0;
    state->provisional_count = 0;
    for (size_t first = 0; first < model->layer_count; first = layer_stack_end(model, first)) {
        Stack stack = describe_stack(app, first);
        for (size_t i = first; i < layer_stack_end(model, first); i++) {
            state->layers[i] = describe(app, i, &stack, &unknown);
            state->scope_count += stack.in_scope;
            state->scored_count += stack.in_scope && state->layers[i].scored;
            count_provisional(state, &state->layers[i]);
        }
    }
    for (size_t i = 0; i < model->layer_count; i++) {
        ModelRow *row = &state->layers[i];
        const Layer *layer = &model->layers[i];
        if (state->opened_experts == NO_LAYER && layer_is_expert(layer) && layer->fusion_id == i)
            fold_experts(row, EXPERT_PARTS * model->architecture.experts.count);
        state->measured_count += row->is_shown && !isnan(row->figures[FIGURE_MEASURED]);
        if (row->is_listed)
            state->rows[state->row_count++] = *row;
    }
}
