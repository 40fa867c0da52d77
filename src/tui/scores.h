/* What sweeps and measurements have told of each layer under each scheme. All views read it. */
#pragma once

#include "tui/view.h"

typedef struct {
    Result result;
    Measured *measured; /* NULL unless it was measured in this session */
} Score;

typedef struct {
    Score *scores;
    size_t count, capacity;
    bool failed;
    Provisional provisional; /* the latest; of no tokens if there is none */
} LayerScores;

typedef struct {
    LayerScores *layers;
    size_t layer_count;
    char problem[1024]; /* why the sweep, or a layer of it, failed */
    bool stopped;       /* by that failure */
    /* The measurement under way, unless the ticket is 0. */
    uint64_t ticket;
    size_t measured_layer;
    PtqScheme measured_scheme;
} Scores;

bool scores_init(Scores *scores, const Model *model, Error *error);
void scores_free(Scores *scores);
void scores_receive(App *app, Event *event);

/* NULL where there is none. Valid until the next event. */
const Score *scores_find(const App *app, size_t layer, const PtqScheme *scheme);
/* NaN until it is known. */
double scores_kl(const App *app, size_t layer, const PtqScheme *scheme);

/* NULL where there is none. It is no score: only the Model view's ranking may read it. */
const Provisional *scores_provisional(const App *app, size_t layer, const PtqScheme *scheme);

/* For a loop over many layers, where spelling a scheme anew for each would take most of the time.
 * It starts zeroed. */
typedef struct {
    PtqScheme scheme;
    char text[PTQ_SCHEME_TEXT];
} Spelling;
const Score *scores_find_spelled(const App *app, size_t layer, const PtqScheme *scheme,
                                 Spelling *last);
double scores_kl_spelled(const App *app, size_t layer, const PtqScheme *scheme, Spelling *last);

/* From 1 for the highest KL among *count layers under the effort, measured where it has been; 0
 * until all of them are known. */
size_t scores_rank(const App *app, size_t layer, const PtqScheme *scheme, size_t *count);

/* Starts a sweep of whatever the views that have been opened still lack. */
void scores_sweep(App *app);
/* On the layers from `first` to before `end`, which are one layer or lie in one stack. */
void scores_want(const App *app, Candidates *candidates, size_t first, size_t end,
                 const PtqScheme *scheme);
const char *scores_problem(const App *app);

/* False, with the reason said, for a layer file. */
bool scores_can_measure(App *app);
void scores_measure(App *app, size_t layer, const PtqScheme *scheme);
bool scores_is_measuring(const App *app, size_t layer, const PtqScheme *scheme);
