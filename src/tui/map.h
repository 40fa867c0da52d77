/* The Model view's state: every layer under one scheme, as a heat map and a table. */
#pragma once

#include "tui/view.h"

typedef enum {
    MAP_LAYER,
    MAP_PREDICTED,
    MAP_MEASURED,
    MAP_SQNR,
    MAP_KURTOSIS,
    MAP_OUTLIERS,
    MAP_SIZE,
    MAP_FIGURES
} MapFigure;

typedef struct {
    size_t layer;
    double figures[MAP_FIGURES]; /* NaN where not known */
    bool scored, failed, mispredicted, estimate;
} MapRow;

typedef struct {
    bool opened;
    PtqScheme scheme;
    MapRow *layers; /* by layer */
    MapRow *rows;   /* those in scope that pass the filter, sorted */
    size_t row_count, scored_count, scope_count;
    size_t cursor; /* a layer */
    bool leads;    /* the cursor stays on the first row, until the user chooses a layer */
    MapFigure sort;
    bool descending;
    bool on_map; /* up and down move there, and not in the table */
    char filter[256];
} MapState;

extern const View model_view;

/* The cursor's place among the rows. */
int map_cursor_row(const MapState *state);

void map_draw(const App *app, Rect body);
