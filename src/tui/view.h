/* What a view gives the application: a table of actions and a few callbacks. */
#pragma once

#include "tui/widgets/geometry.h"
#include "tui/widgets/keys.h"
#include "worker/worker.h"

typedef struct App App;

/* When the footer is short of room, it drops the last of these first. */
typedef enum { HINT_NEVER, HINT_ALWAYS, HINT_MAIN, HINT_EXTRA } HintRank;

enum { ACTION_KEYS = 3 };

/* One row binds the keys and gives the footer and the help their words. */
typedef struct {
    Key forward[ACTION_KEYS], back[ACTION_KEYS]; /* `run` gets a step of 1 or -1 */
    void (*run)(App *app, int step);
    const char *help;
    HintRank rank;
    const char *hint_keys, *hint;
} Action;

typedef struct {
    const char *title;
    const Action *actions;
    size_t count;
    bool (*applies)(const App *app); /* NULL for always. An earlier group's keys win. */
} ActionGroup;

typedef struct {
    const char *title;
    const char *legend;               /* under the keys in the help */
    const ActionGroup *const *groups; /* ends with NULL */
    bool needs_no_model;              /* it has no `start`, and outlasts a change of model */
    /* Each time that a model has opened. */
    bool (*start)(App *app, Error *error);
    void (*finish)(App *app);
    /* Each time that it comes on show. */
    void (*enter)(App *app);
    void (*draw)(const App *app, Rect body);
    /* A failure to show for as long as it lasts; empty for none. */
    const char *(*problem)(const App *app);

    /* The rest may be NULL. */

    /* Whether a KL on show is marked as an estimate. */
    bool (*shows_estimates)(const App *app);
    /* Before each frame, while it is on show. */
    void (*update)(App *app);
    /* Every view hears every event. To keep its data, a view sets that to NULL. */
    void (*receive)(App *app, Event *event);
    /* Adds the schemes whose scores it needs on a layer, with scores_want. */
    void (*want_scores)(const App *app, Candidates *candidates, size_t layer);
    /* The layers that a sweep should take first while it is on show. A view that has this also
     * shows provisional figures, for the scores that it wants. */
    LayerSpan (*focus)(const App *app);
    /* True, once, when the view needs new work from the worker. */
    bool (*take_request)(App *app, Request *request);
} View;

/* In the order of their tabs and number keys; ends with NULL. */
extern const View *const views[];
