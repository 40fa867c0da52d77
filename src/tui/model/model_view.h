/* The Model view's state: every layer under one scheme, as a heat map and a table. */
#pragma once

#include <math.h>

#include "tui/view.h"

typedef enum {
    FIGURE_LAYER,
    FIGURE_PREDICTED,
    FIGURE_MEASURED,
    FIGURE_SQNR,
    FIGURE_KURTOSIS,
    FIGURE_OUTLIERS,
    FIGURE_SIZE,
    FIGURE_TOKENS, /* only among a block's experts */
    FIGURE_COUNT
} ModelFigure;

/* A layer, or all the experts of a block under the first of them. */
typedef struct {
    size_t layer;
    bool is_folded;
    bool is_shown;                /* in the map */
    bool is_listed;               /* and in the table */
    int line, column;             /* in the map; the column is -1 outside the blocks */
    double figures[FIGURE_COUNT]; /* NaN where not known */
    size_t provisional_tokens;    /* behind its predicted KL, while that is provisional; else 0 */
    bool scored, failed, mispredicted, estimate;
} ModelRow;

/* The figure that stands for `which` in the order and on the map: a measurement replaces its
 * prediction. */
static inline ModelFigure ranked_figure(const ModelRow *row, ModelFigure which) {
    return which == FIGURE_PREDICTED && !isnan(row->figures[FIGURE_MEASURED]) ? FIGURE_MEASURED
                                                                              : which;
}

enum { PROJECTION_COLUMNS = 11 };

typedef struct {
    bool opened;
    PtqScheme scheme;
    size_t opened_experts; /* the first of the experts that are on show alone, or NO_LAYER */
    ModelRow *layers;      /* by layer */
    ModelRow *rows;        /* those in scope that pass the filter, sorted */
    size_t row_count, scored_count, scope_count, measured_count;
    size_t provisional_count, provisional_tokens; /* the latter is the least of those layers' */
    size_t cursor;                                /* a layer */
    bool leads; /* the cursor stays on the first row, until the user chooses a layer */
    ModelFigure sort;
    bool descending;
    bool on_map; /* up and down move there, and not in the table */
    char filter[256];
} ModelViewState;

extern const View model_view;

/* The view's scheme as the layer takes it, with the effort's words. */
PtqScheme model_view_scheme(const App *app, size_t layer);
/* Fills in the rows from the scores. */
void model_view_describe(App *app);
/* The cursor's place among the rows. */
int model_view_cursor_row(const ModelViewState *state);

void model_view_draw(const App *app, Rect body);
