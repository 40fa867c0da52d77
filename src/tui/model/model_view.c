#include "tui/model/model_view.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "tui/app.h"
#include "tui/scheme_steps.h"

enum { ROWS_A_PAGE = 10 };

/* Unknown figures come last either way. */
static int compare_rows(const void *left, const void *right, void *context) {
    const ModelViewState *state = context;
    const ModelRow *a = left, *b = right;
    double x = a->figures[ranked_figure(a, state->sort)],
           y = b->figures[ranked_figure(b, state->sort)];
    int order = ((x > y) - (x < y)) * (state->descending ? -1 : 1) + !!isnan(x) - !!isnan(y);
    return order ? order : (a->layer > b->layer) - (a->layer < b->layer);
}

int model_view_cursor_row(const ModelViewState *state) {
    for (size_t i = 0; i < state->row_count; i++)
        if (state->rows[i].layer == state->cursor)
            return (int)i;
    return 0;
}

static void update(App *app) {
    ModelViewState *state = &app->map;
    model_view_describe(app);
    qsort_r(state->rows, state->row_count, sizeof *state->rows, compare_rows, state);
    if (state->row_count > 0)
        state->cursor = state->rows[state->leads ? 0 : model_view_cursor_row(state)].layer;
    state->leads &= state->scored_count < state->scope_count;
}

static void move_in_table(App *app, int distance) {
    ModelViewState *state = &app->map;
    state->leads = false;
    int row = int_clamp(model_view_cursor_row(state) + distance, 0, (int)state->row_count - 1);
    if (state->row_count > 0)
        state->cursor = state->rows[row].layer;
}

/* Line by line and column by column, with what is outside the blocks in its place in the model. */
static long long reading_order(const App *app, const ModelRow *row) {
    const Layer *layer = &app->model->layers[row->layer];
    if (row->column < 0)
        return (long long)row->layer * PROJECTION_COLUMNS;
    size_t line = app->map.opened_experts == NO_LAYER ? app->model->stages[layer->stage].first_layer
                                                      : layer->expert;
    return (long long)line * PROJECTION_COLUMNS + row->column;
}

static void move_in_map(App *app, int step, bool by_line) {
    ModelViewState *state = &app->map;
    const ModelRow *from = &state->layers[state->cursor];
    long long least = LLONG_MAX;
    state->leads = false;
    for (const ModelRow *row = state->rows; row < state->rows + state->row_count; row++) {
        long long distance = step * (reading_order(app, row) - reading_order(app, from));
        if (distance > 0 && distance < least && (!by_line || row->column == from->column)) {
            least = distance;
            state->cursor = row->layer;
        }
    }
}

static void move_down(App *app, int step) {
    if (app->map.on_map && app->model->layers[app->map.cursor].role == ROLE_BLOCK)
        move_in_map(app, step, true);
    else
        move_in_table(app, step);
}

static void move_across(App *app, int step) {
    move_in_map(app, step, false);
}

static void move_by_page(App *app, int step) {
    move_in_table(app, step * ROWS_A_PAGE);
}

static void move_to_end(App *app, int step) {
    move_in_table(app, step * (int)app->map.row_count);
}

static void change_focus(App *app, int step) {
    (void)step;
    app->map.on_map = !app->map.on_map && model_can_run(app->model);
}

/* The worst come first. */
static void change_sort(App *app, int step) {
    ModelViewState *state = &app->map;
    int count = state->opened_experts == NO_LAYER ? FIGURE_TOKENS : FIGURE_COUNT;
    state->sort = (ModelFigure)(((int)state->sort + count + step) % count);
    state->descending = state->sort != FIGURE_LAYER && state->sort != FIGURE_SQNR;
    update(app);
}

static void reverse_sort(App *app, int step) {
    (void)step;
    app->map.descending = !app->map.descending;
    update(app);
}

static void filter_changed(App *app, const char *text) {
    text_format(app->map.filter, sizeof app->map.filter, "%s", text);
    update(app);
}

static bool filter_accepted(App *app, const char *text) {
    filter_changed(app, text);
    return true;
}

static void drop_filter(App *app) {
    filter_changed(app, "");
}

static void ask_filter(App *app, int step) {
    static const Question question = {"filter: ", .change = filter_changed,
                                      .accept = filter_accepted, .cancel = drop_filter};
    if (step > 0)
        app_ask(app, &question, app->map.filter);
    else
        drop_filter(app);
}

static bool set_scheme(App *app, PtqScheme scheme) {
    const char *problem = ptq_scheme_problem(&scheme);
    if (problem) {
        app_say(app, TONE_WARNING, "%s", problem);
        return false;
    }
    app->map.scheme = scheme;
    scores_sweep(app);
    update(app);
    return true;
}

static void step_scheme(App *app, SchemeStep *move, int step) {
    PtqScheme scheme = app->map.scheme;
    if (constraints_step(app, NO_LAYER, &scheme, move, step))
        set_scheme(app, scheme);
}

static void change_bits(App *app, int step) {
    step_scheme(app, step_bits, step);
}

static void change_granularity(App *app, int step) {
    step_scheme(app, step_granularity, step);
}

static void change_float_weights(App *app, int step) {
    step_scheme(app, step_float_weights, step);
}

static void change_float_activations(App *app, int step) {
    step_scheme(app, step_float_activations, step);
}

static void change_method(App *app, int step) {
    step_scheme(app, step_method, step);
}

static void take_scheme(App *app, int step) {
    (void)step;
    set_scheme(app, layer_selection(app).scheme);
}

static bool accept_scheme(App *app, const char *text) {
    PtqScheme scheme;
    return constraints_parse(app, text, NO_LAYER, &scheme) && set_scheme(app, scheme);
}

static void type_scheme(App *app, int step) {
    static const Question question = {"scheme: ", .accept = accept_scheme};
    char text[PTQ_SCHEME_TEXT];
    (void)step;
    app_ask(app, &question, effort_request_text(app, &app->map.scheme, text));
}

static void measure(App *app, int step) {
    (void)step;
    app->map.leads = false;
    PtqScheme scheme = model_view_scheme(app, app->map.cursor);
    if (app->map.layers[app->map.cursor].is_folded)
        app_say(app, TONE_WARNING, "K measures one layer; Enter opens these experts.");
    else if (app->map.row_count > 0)
        scores_measure(app, app->map.cursor, &scheme);
}

static void open_layer(App *app, int step) {
    ModelViewState *state = &app->map;
    (void)step;
    if (state->row_count == 0)
        return;
    if (!state->layers[state->cursor].is_folded) {
        layer_open(app, state->cursor, state->scheme);
        return;
    }
    state->opened_experts = state->cursor;
    state->leads = true;
    update(app);
}

static void fold_experts(App *app, int step) {
    ModelViewState *state = &app->map;
    (void)step;
    state->cursor = state->opened_experts;
    state->opened_experts = NO_LAYER;
    state->leads = false;
    if (state->sort == FIGURE_TOKENS)
        state->sort = FIGURE_PREDICTED;
    update(app);
}

static bool can_fold(const App *app) {
    return app->map.opened_experts != NO_LAYER && !app->map.filter[0];
}

static const Action expert_actions[] = {
    {{K_ESCAPE}, {0}, fold_experts, "back to the whole model", HINT_MAIN, "Esc", "back"},
};
static const ActionGroup expert_group = {"Experts", expert_actions, COUNT_OF(expert_actions),
                                         can_fold};

static const Action layer_actions[] = {
    {{K_ENTER}, {0}, open_layer, "open the layer", HINT_MAIN, "Enter", "open"},
    {{'K'}, {0}, measure, "measure its KL", HINT_MAIN, "K", "measure"},
    {{'s', '>'}, {'S', '<'}, change_sort, "column to sort by", HINT_MAIN, "s", "sort"},
    {{'r'}, {0}, reverse_sort, "reverse the order", HINT_MAIN, "r", "reverse"},
    {{'/', '\\'}, {K_ESCAPE}, ask_filter, "drop or type a filter", HINT_MAIN, "/", "filter"},
    {{K_DOWN, 'j'}, {K_UP, 'k'}, .run = move_down, "up or down"},
    {{K_RIGHT, ']'}, {K_LEFT, '['}, .run = move_across, "along the map"},
    {{K_PAGE_DOWN}, {K_PAGE_UP}, .run = move_by_page, "ten rows"},
    {{K_END}, {K_HOME}, .run = move_to_end, "first or last row"},
    {{K_TAB}, {0}, change_focus, "map or table", HINT_EXTRA, "Tab", "map"},
};
static const ActionGroup layer_group = {"Layers", layer_actions, COUNT_OF(layer_actions), NULL};

static const Action scheme_actions[] = {
    {{'+', '='}, {'-'}, change_bits, "fewer or more bits", HINT_MAIN, "-/+", "bits"},
    {{'g'}, {'G'}, .run = change_granularity, "granularity"},
    {{'m'}, .run = change_method, "gptq or rtn"},
    {{'8'}, .run = change_float_weights, "float weights, in turn"},
    {{'9'}, .run = change_float_activations, "float activations, in turn"},
    {{'t'}, {0}, take_scheme, "the Layer view's", HINT_EXTRA, "t", "Layer's scheme"},
    {{'e', ':'}, {0}, type_scheme, "type a scheme", HINT_EXTRA, "e", "edit"},
};
static const ActionGroup scheme_group = {"Scheme", scheme_actions, COUNT_OF(scheme_actions), NULL};

static bool start(App *app, Error *error) {
    ModelViewState *state = &app->map;
    state->opened_experts = NO_LAYER;
    state->descending = model_can_run(app->model);
    state->sort = state->descending ? FIGURE_PREDICTED : FIGURE_SQNR;
    state->layers = memory_new(app->model->layer_count, sizeof(ModelRow), error);
    state->rows = memory_new(app->model->layer_count, sizeof(ModelRow), error);
    return state->layers && state->rows;
}

static void finish(App *app) {
    free(app->map.layers);
    free(app->map.rows);
}

static void enter(App *app) {
    ModelViewState *state = &app->map;
    LayerSelection selection = layer_selection(app);
    const Layer *layer = &app->model->layers[selection.index];
    state->cursor = selection.index;
    state->opened_experts = layer_is_expert(layer) ? layer->fusion_id : NO_LAYER;
    if (state->opened_experts == NO_LAYER && state->sort == FIGURE_TOKENS)
        state->sort = FIGURE_PREDICTED;
    state->leads = !state->opened && !selection.is_chosen;
    PtqScheme scheme = state->opened ? state->scheme : selection.scheme;
    state->opened = true;
    set_scheme(app, scheme);
}

static bool shows_estimates(const App *app) {
    for (size_t i = 0; i < app->map.row_count; i++)
        if (app->map.rows[i].estimate)
            return true;
    return false;
}

static void want_scores(const App *app, Candidates *candidates, size_t layer) {
    if (!app->map.opened || app->model->layers[layer].expert > 0 || !app_in_scope(app, layer))
        return;
    PtqScheme scheme = model_view_scheme(app, layer);
    scores_want(app, candidates, layer, layer_stack_end(app->model, layer), &scheme);
}

/* The cursor's row, unless the cursor only waits there for a first figure. */
static LayerSpan focus(const App *app) {
    const ModelViewState *state = &app->map;
    const ModelRow *row = &state->layers[state->cursor];
    if (state->leads && !row->provisional_tokens)
        return (LayerSpan){0};
    size_t count = row->is_folded ? EXPERT_PARTS * app->model->architecture.experts.count : 1;
    return (LayerSpan){state->cursor, state->cursor + count};
}

const View model_view = {
    .title = "Model",
    .legend =
        "Predicted KL is what quantizing that layer alone costs the model's output. The map "
        "shows the column that the table is sorted by; brighter is worse. ! marks a "
        "measurement more than three times its prediction, or under a third. A measured KL takes "
        "its prediction's place in the order and on the map, where * marks it. ~ marks a "
        "provisional figure.",
    .groups = (const ActionGroup *const[]){&expert_group, &layer_group, &scheme_group, NULL},
    .start = start,
    .finish = finish,
    .enter = enter,
    .update = update,
    .want_scores = want_scores,
    .focus = focus,
    .problem = scores_problem,
    .shows_estimates = shows_estimates,
    .draw = model_view_draw,
};
