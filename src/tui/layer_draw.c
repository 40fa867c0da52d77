/* Puts the Layer view together, with its title line and its list of layers. */
#include "base/text.h"
#include "tui/box.h"
#include "tui/layer_panes.h"
#include "tui/paint.h"

/* Long names differ at their ends, so the start gives way. */
static void draw_name(Rect *line, Style style, const char *name) {
    if (paint_width(name) > line->width) {
        paint_left(line, style, "…");
        while (*name && (paint_width(name) > line->width || (*name & 0xC0) == 0x80))
            name++;
    }
    paint_left(line, style, "%s", name);
}

static void draw_title(const App *app, Rect line) {
    const Layer *layer = &app->model->layers[app->layer.index];
    char shape[96], place[64];
    text_format(shape, sizeof shape, "   %zu × %zu   %s", layer->rows, layer->columns,
                layer->weight->dtype_name);
    text_format(place, sizeof place, "  layer %zu of %zu", app->layer.index + 1,
                app->model->layer_count);
    draw_name(&line, STYLE_STRONG, layer->name);
    if (paint_width(shape) <= line.width)
        paint_left(&line, STYLE_FAINT, "%s", shape);
    if (paint_width(place) <= line.width)
        paint_right(&line, STYLE_FAINT, "%s", place);
}

static void draw_list(const App *app, Rect rect) {
    const LayerState *state = &app->layer;
    const Model *model = app->model;
    char search[sizeof state->search + 1];
    text_format(search, sizeof search, "/%s", state->search);
    Rect inside = box_draw(rect, "Layers", state->search[0] ? search : NULL);
    size_t first =
        (size_t)scroll_to_show((int)state->index, (int)model->layer_count, inside.height);
    for (size_t i = first; i < model->layer_count && inside.height > 0; i++) {
        const Layer *layer = &model->layers[i];
        Rect line = rect_cut_top(&inside, 1);
        bool found = state->search[0] && layer_matches_search(layer, state->search);
        Style style = i == state->index ? STYLE_SELECTED : found ? STYLE_STRONG : STYLE_PLAIN;
        if (i == state->index)
            paint_fill(line, style, " ");
        paint_left(&line, style, "%s", i == state->index ? "▸" : found ? "·" : " ");
        if (layer->role != ROLE_BLOCK) {
            draw_name(&line, style, layer->name);
            continue;
        }
        paint_left(&line, i == state->index ? style : STYLE_FAINT, "%2zu ", layer->stage);
        draw_name(&line, style, layer->name + layer->projection);
    }
}

void layer_draw(const App *app, Rect body) {
    static LayerPane *const panes[LAYER_PANES] = {pane_weights, pane_inputs, pane_peaks,
                                                  pane_outliers};
    const Profile *inputs = app->layer.inputs.profile;
    bool few_tokens = inputs && inputs->rows < 2 * inputs->columns;
    LayerLayout layout = layer_layout(body, (int)app->layer.row_count, few_tokens);
    int margin = body.width >= 40;

    draw_title(app, rect_inset(layout.title, margin, 0));
    if (!rect_is_empty(layout.list))
        draw_list(app, layout.list);
    for (int i = 0; i < LAYER_PANES; i++)
        if (!rect_is_empty(layout.panes[i]))
            panes[i](app, layout.panes[i]);
    pane_results(app, layout.results);
    if (few_tokens) {
        Rect line = rect_inset(layout.warning, margin, 0);
        paint_left(&line, STYLE_WARNING,
                   "! %zu tokens for %zu inputs: with under twice as many, gptq's SQNR flatters",
                   (size_t)inputs->rows, (size_t)inputs->columns);
    }
}
