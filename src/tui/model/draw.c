/* Draws the Model view. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "tui/app.h"
#include "tui/chain.h"
#include "tui/widgets/box.h"
#include "tui/widgets/figures.h"
#include "tui/widgets/heat.h"
#include "tui/widgets/table.h"

enum { BLOCK_LABEL_WIDTH = 4, EXPERT_LABEL_WIDTH = 15, BESIDE_FROM_WIDTH = 160, CHAIN_HEIGHT = 7 };

static const char *const map_titles[FIGURE_COUNT] = {
    "layer", "predicted KL", "measured KL", "SQNR", "kurtosis", "outlier", "size", "tokens"};

static Figure write_figure(const ModelRow *row, ModelFigure which) {
    double value = row->figures[which];
    Figure figure =
        figure_kl(value, row->estimate && (which == FIGURE_PREDICTED || which == FIGURE_MEASURED));
    if (which == FIGURE_SIZE)
        text_bytes(figure.text, sizeof figure.text, value);
    else if (which == FIGURE_PREDICTED && row->provisional_tokens)
        text_format(figure.text, sizeof figure.text, "~%s", figure_value(value).text);
    else if (!row->scored && which != FIGURE_MEASURED)
        figure = row->failed ? (Figure){"-"} : (Figure){"…"};
    else if (which == FIGURE_TOKENS)
        text_format(figure.text, sizeof figure.text, "%.0f", value);
    else if (which == FIGURE_SQNR)
        figure = figure_sqnr(pow(10, -value / 10));
    else if (which == FIGURE_OUTLIERS && isfinite(value))
        text_format(figure.text, sizeof figure.text, "%s×", figure_value(value).text);
    else if (which == FIGURE_MEASURED && row->mispredicted)
        text_format(figure.text, sizeof figure.text, "! %s", figure_kl(value, row->estimate).text);
    return figure;
}

static Figure write_map_figure(const ModelRow *row, ModelFigure which) {
    if (ranked_figure(row, which) == which)
        return write_figure(row, which);
    Figure figure;
    text_format(figure.text, sizeof figure.text, "%s*",
                figure_kl(row->figures[FIGURE_MEASURED], row->estimate).text);
    return figure;
}

static const char *ranking_title(const ModelViewState *state, ModelFigure which) {
    return which == FIGURE_PREDICTED && state->measured_count ? "KL (* measured)"
                                                              : map_titles[which];
}

/* Higher is worse, and equal steps are equal ratios. */
static double badness(const ModelRow *row, ModelFigure which) {
    double value = row->figures[ranked_figure(row, which)];
    return which == FIGURE_SQNR ? -value : which == FIGURE_KURTOSIS ? asinh(value) : log(value);
}

typedef struct {
    /* By column: whose name heads it, which is the cursor's line where that has one; or NULL. */
    const ModelRow *headings[PROJECTION_COLUMNS];
    int places[PROJECTION_COLUMNS]; /* among those that are in use */
    int count, lines;
    ModelFigure shown;
    const ModelRow *best, *worst; /* NULL until a figure is known */
} Grid;

static Grid make_grid(const App *app) {
    Grid grid = {.shown = app->map.sort == FIGURE_LAYER ? FIGURE_PREDICTED : app->map.sort};
    const ModelRow *chosen = &app->map.layers[app->map.cursor];
    for (size_t i = 0; i < app->model->layer_count; i++) {
        const ModelRow *row = &app->map.layers[i];
        if (!row->is_shown || row->column < 0)
            continue;
        grid.lines = int_max(grid.lines, row->line + 1);
        if (!grid.headings[row->column] || row->line == chosen->line)
            grid.headings[row->column] = row;
        double value = badness(row, grid.shown);
        if (isfinite(value) && (!grid.best || value < badness(grid.best, grid.shown)))
            grid.best = row;
        if (isfinite(value) && (!grid.worst || value > badness(grid.worst, grid.shown)))
            grid.worst = row;
    }
    for (int column = 0; column < PROJECTION_COLUMNS; column++) {
        grid.places[column] = grid.count;
        grid.count += grid.headings[column] != NULL;
    }
    return grid;
}

typedef enum { NAME_IN_BLOCK, NAME_LAST_PART, NAME_WITHOUT_PROJ } Brevity;

static TableCell heading(const App *app, const ModelRow *row, Brevity brevity) {
    const Layer *layer = &app->model->layers[row->layer];
    if (row->is_folded)
        return (TableCell){.text = "experts"};
    const char *name = layer->name + layer->projection;
    if ((brevity >= NAME_LAST_PART || layer_is_expert(layer)) && strchr(name, '.'))
        name = strrchr(name, '.') + 1;
    size_t length = strlen(name);
    const char *word = brevity == NAME_WITHOUT_PROJ ? strstr(name, "_proj") : NULL;
    if (word && word[strlen("_proj")] == '_') /* in_proj_qkv */
        name = word + strlen("_proj_");
    else if (word)
        length = (size_t)(word - name);
    if (brevity == NAME_WITHOUT_PROJ && text_starts_with(name, "per_layer_")) {
        name += strlen("per_layer_");
        length = strlen(name);
    }
    TableCell cell;
    text_format(cell.text, sizeof cell.text, "%.*s", (int)length, name);
    return cell;
}

static void draw_headings(const App *app, const Grid *grid, Rect line, int pitch) {
    Brevity brevity = NAME_IN_BLOCK;
    for (int i = 0; i < PROJECTION_COLUMNS; i++)
        while (grid->headings[i] && brevity < NAME_WITHOUT_PROJ &&
               paint_width(heading(app, grid->headings[i], brevity).text) >= pitch)
            brevity++;
    for (int i = 0; i < PROJECTION_COLUMNS; i++)
        if (grid->headings[i])
            paint_text(rect_cut_left(&line, pitch), ALIGN_CENTER, STYLE_FAINT,
                       heading(app, grid->headings[i], brevity).text);
}

static void draw_cell(const App *app, const Grid *grid, const ModelRow *row, Rect cell) {
    double value = badness(row, grid->shown);
    bool selected = row->layer == app->map.cursor;
    bool listed = row->is_listed;
    Figure figure = write_map_figure(row, grid->shown);
    if (isfinite(value) && listed && !selected && grid->best && grid->worst) {
        double low = badness(grid->best, grid->shown), high = badness(grid->worst, grid->shown);
        paint_heat_text(cell, high > low ? (value - low) / (high - low) : 0, figure.text);
        return;
    }
    Style style = selected ? STYLE_SELECTED : STYLE_BORDER;
    paint_fill(cell, style, " ");
    paint_text(rect_cut_left(&cell, 1), ALIGN_LEFT, style, selected ? "▸" : "");
    paint_text(cell, ALIGN_CENTER, style, figure_within(figure, cell.width).text);
}

/* The block's number; or the expert's, and its tokens. */
static void draw_label(const App *app, Rect line, int number, const char *more) {
    size_t opened = app->map.opened_experts;
    if (opened == NO_LAYER) {
        paint_left(&line, STYLE_FAINT, "%2d%s", number, more);
        return;
    }
    const ModelRow *gate = &app->map.layers[opened + (size_t)number];
    paint_left(&line, STYLE_FAINT, "%4d%s", number, more);
    paint_right(&line, gate->figures[FIGURE_TOKENS] == 0 ? STYLE_WARNING : STYLE_PLAIN, "%s ",
                write_figure(gate, FIGURE_TOKENS).text);
}

static void draw_map(const App *app, const Grid *grid, Rect rect) {
    const ModelViewState *state = &app->map;
    const ModelRow *chosen = &state->layers[state->cursor];
    bool of_experts = state->opened_experts != NO_LAYER;
    char text[64], axes[64] = "blocks ↓ projections →";
    text_format(text, sizeof text, "%sMap of %s", state->on_map ? "▸ " : "",
                ranking_title(state, grid->shown));
    if (of_experts)
        text_format(axes, sizeof axes, "experts of block %zu ↓",
                    app->model->layers[state->opened_experts].stage);
    Rect inside = box_draw(rect, text, axes);
    if (grid->best && grid->worst)
        heat_draw_key(rect, write_map_figure(grid->best, grid->shown).text,
                      write_map_figure(grid->worst, grid->shown).text);
    Rect labels = rect_cut_left(&inside, of_experts ? EXPERT_LABEL_WIDTH : BLOCK_LABEL_WIDTH);
    int pitch = inside.width / grid->count;
    draw_headings(app, grid, rect_cut_top(&inside, 1), pitch);
    paint_text(rect_cut_top(&labels, 1), ALIGN_RIGHT, STYLE_FAINT,
               of_experts ? "expert  tokens " : "");
    int first = scroll_to_show(chosen->column < 0 ? 0 : chosen->line, grid->lines, inside.height);
    for (int y = 0; y < inside.height && first + y < grid->lines; y++) {
        bool more = y + 1 == inside.height && first + y + 1 < grid->lines;
        draw_label(app, rect_cut_top(&labels, 1), first + y, more ? "↓" : first && !y ? "↑" : "");
    }
    for (const ModelRow *row = state->layers; row < state->layers + app->model->layer_count;
         row++) {
        int y = row->line - first;
        if (row->is_shown && row->column >= 0 && y >= 0 && y < inside.height && pitch > 0)
            draw_cell(app, grid, row,
                      (Rect){inside.x + grid->places[row->column] * pitch, inside.y + y, pitch, 1});
    }
}

/* With the scheme that stands in for the view's, where a fallback or the target has changed it. */
static void write_name(const App *app, const ModelRow *row, TableCell *cell) {
    size_t layer = row->layer;
    const Layer *own = &app->model->layers[layer];
    PtqScheme scheme = constraints_scheme(app, layer, &app->map.scheme);
    char text[PTQ_SCHEME_TEXT];
    if (row->is_folded)
        text_format(cell->text, sizeof cell->text, "%2zu experts (%zu)", own->stage,
                    app->model->architecture.experts.count);
    else
        layer_short_name(own, cell->text, sizeof cell->text);
    size_t used = strlen(cell->text);
    if ((ptq_scheme_has_blocks(&app->map.scheme) || app_target(app) != &target_any) &&
        !ptq_scheme_equal(&scheme, &app->map.scheme))
        text_format(cell->text + used, sizeof cell->text - used, " %s",
                    effort_label(app, layer, &scheme, text));
}

static void fill_cell(const void *context, size_t index, size_t column, TableCell *cell) {
    const App *app = context;
    const ModelRow *row = &app->map.rows[index];
    PtqScheme scheme = model_view_scheme(app, row->layer);
    cell->style = column == ranked_figure(row, app->map.sort) ? STYLE_STRONG : STYLE_PLAIN;
    if (column == FIGURE_LAYER)
        write_name(app, row, cell);
    else if (column == FIGURE_MEASURED && !row->is_folded &&
             scores_is_measuring(app, row->layer, &scheme))
        *cell = (TableCell){"…", STYLE_FAINT};
    else if (column == FIGURE_SQNR && row->failed)
        *cell = (TableCell){"failed", STYLE_BAD};
    else
        text_format(cell->text, sizeof cell->text, "%s", write_figure(row, column).text);
    if (column == FIGURE_MEASURED && row->mispredicted)
        cell->style = STYLE_WARNING;
}

static void draw_table(const App *app, Rect rect) {
    static const char *const brief[FIGURE_COUNT] = {"layer", "pred. KL", "meas. KL", "SQNR",
                                                    "kurt.", "outlier",  "size",     "tokens"};
    static const int least[FIGURE_COUNT] = {19, 8, 9, 7, 5, 7, 8, 6};
    static const int priorities[FIGURE_COUNT] = {9, 7, 5, 6, 2, 3, 1, 6};
    const ModelViewState *state = &app->map;
    rect = rect_inset(rect, rect.width >= 40, 0);
    TableColumn columns[FIGURE_COUNT];
    for (ModelFigure i = 0; i < FIGURE_COUNT; i++) {
        const char *title = rect.width >= 90 ? map_titles[i] : brief[i];
        columns[i] = (TableColumn){title, int_max(least[i], paint_width(title)),
                                   i ? ALIGN_RIGHT : ALIGN_LEFT, priorities[i]};
    }
    if (!model_can_run(app->model))
        columns[FIGURE_MEASURED].priority = 0;
    if (state->opened_experts == NO_LAYER)
        columns[FIGURE_TOKENS].priority = 0;
    if (app->model->architecture.experts.count)
        columns[FIGURE_LAYER].width = (int)strlen("47 mlp.shared_experts.gate_proj");
    if (ptq_scheme_has_blocks(&state->scheme))
        columns[FIGURE_LAYER].width += (int)sizeof "q4_0";
    columns[state->sort].priority = 8;
    table_draw_list(&(Table){columns, FIGURE_COUNT, state->row_count, fill_cell, app}, rect,
                    model_view_cursor_row(state));
    if (state->row_count == 0)
        box_placeholder(rect, STYLE_FAINT, "No layer matches the filter; Esc drops it.");
}

/* Later words give way to an ellipsis, whole. */
static void shorten_scheme(char text[PTQ_SCHEME_TEXT], int room) {
    if (paint_width(text) <= room)
        return;
    char *comma;
    while ((comma = strrchr(text, ','))) {
        *comma = '\0';
        if (paint_width(text) + paint_width(",…") <= room) {
            text_format(comma, PTQ_SCHEME_TEXT - (size_t)(comma - text), ",…");
            return;
        }
    }
}

static void draw_title(const App *app, Rect line) {
    enum { LEAST_SCHEME_WIDTH = 19 };
    const ModelViewState *state = &app->map;
    char scheme[PTQ_SCHEME_TEXT];
    paint_right(&line, STYLE_PLAIN, " %s %s", ranking_title(state, state->sort),
                state->descending ? "↓" : "↑");
    paint_right(&line, STYLE_FAINT, "  sorted by");
    if (state->filter[0])
        paint_right(&line, STYLE_PIN, "  /%s (%zu)", state->filter, state->row_count);
    char count[64], effort[16] = "";
    if (state->scored_count < state->scope_count)
        text_format(count, sizeof count, "   %zu of %zu layers", state->scored_count,
                    state->scope_count);
    else
        text_format(count, sizeof count, "   %zu layers", state->scope_count);
    if (app->effort != EFFORT_PLAIN && !ptq_scheme_is_stock(&state->scheme))
        text_format(effort, sizeof effort, "+%s", effort_names[app->effort]);
    effort_request_text(app, &state->scheme, scheme);
    int room = int_max(line.width - paint_width(effort) - paint_width(count), LEAST_SCHEME_WIDTH);
    shorten_scheme(scheme, room);
    paint_left(&line, STYLE_ACCENT, "%s%s", scheme, effort);
    if (paint_width(count) <= line.width)
        paint_left(&line, STYLE_FAINT, "%s", count);
}

static void draw_provisional_note(const ModelViewState *state, Rect line) {
    paint_left(&line, STYLE_WARNING, "~ provisional for %zu layer%s, from %zu tokens",
               state->provisional_count, state->provisional_count == 1 ? "" : "s",
               state->provisional_tokens);
}

void model_view_draw(const App *app, Rect body) {
    draw_title(app, rect_inset(rect_cut_top(&body, body.height >= 3), body.width >= 40, 0));
    if (app->map.provisional_count && body.height >= 4)
        draw_provisional_note(&app->map, rect_inset(rect_cut_top(&body, 1), body.width >= 40, 0));
    Grid grid = make_grid(app);
    bool roomy = body.height >= 26;
    if (grid.count > 0 && body.width >= BESIDE_FROM_WIDTH && grid.lines + 3 > body.height / 2)
        draw_map(app, &grid, rect_cut_left(&body, body.width / 2));
    else if (grid.count > 0 && body.height >= 10)
        draw_map(app, &grid, rect_cut_top(&body, int_min(grid.lines + 3, body.height * 3 / 5)));
    PtqScheme scheme = model_view_scheme(app, app->map.cursor);
    const Score *score = scores_find(app, app->map.cursor, &scheme);
    if (roomy && score && score->measured && body.height >= 2 * CHAIN_HEIGHT)
        chain_draw(rect_cut_bottom(&body, CHAIN_HEIGHT), score->measured);
    draw_table(app, body);
}
