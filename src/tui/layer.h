/* The Layer view's state: one layer, its profiles, and the schemes being compared on it. */
#pragma once

#include "stats/summary.h"
#include "tui/view.h"

enum { MAX_PINS = 6, MAX_ROWS = MAX_PINS + 2 };

typedef struct {
    Profile *profile; /* NULL until it arrives */
    Summary summary;
    bool failed;
} Distribution;

typedef enum { ROW_PENDING, ROW_PARTIAL, ROW_DONE, ROW_FAILED } RowStatus;

typedef struct {
    PtqScheme scheme;
    bool pinned;
    RowStatus status;
    Trial trial; /* when partial or done */
} SchemeRow;

typedef struct {
    size_t index;
    uint64_t visit;
    Distribution weights, inputs;
    bool linear; /* histogram heights; else logarithmic */

    /* As the user chose them. The rows hold what stands in for them on this layer. */
    PtqScheme scheme, pins[MAX_PINS];
    size_t pin_count;
    SchemeRow rows[MAX_ROWS]; /* the current scheme, its rtn twin, then the pins, each once */
    size_t row_count;
    size_t baseline; /* the row of the latest pin, if there are pins */
    Trial grid;      /* whose bounds are drawn; it outlasts a key press, against flicker */
    bool has_grid;
    bool request_due;

    char search[256];
    size_t search_origin;
} LayerState;

extern const View layer_view;
extern const ActionGroup layer_scheme_actions, layer_move_actions;

void layer_go_to(App *app, size_t index);
/* Brings the rows in line after a change to the scheme or the pins. */
void layer_update_rows(App *app);

/* The scheme itself, or if this layer refuses it, the same without what needs inputs. */
PtqScheme layer_fit_scheme(const App *app, PtqScheme scheme);
bool layer_matches_search(const Layer *layer, const char *search);

void layer_draw(const App *app, Rect body);
