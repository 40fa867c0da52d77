/* Work on the whole model that a front end hands to the worker, beside its Request. */
#pragma once

#include "export/format.h"
#include "plan/menu.h"
#include "store/result.h"

/* In order of urgency. */
typedef enum {
    ERRAND_SAVE,     /* plan and path */
    ERRAND_DRAFT,    /* plan */
    ERRAND_EXPORT,   /* plan, path, format and options; with no plan, it cancels the last */
    ERRAND_VERIFY,   /* origin; what differs comes as a notice */
    ERRAND_MEASURE,  /* layer and scheme */
    ERRAND_EVALUATE, /* plan */
    ERRAND_SWEEP,    /* menu */
    ERRAND_KINDS,
    ERRAND_FIRST_LONG = ERRAND_EXPORT /* from here on they run in the background */
} ErrandKind;

/* It owns its menu, its plan and its origin. */
typedef struct {
    ErrandKind kind;
    uint64_t ticket; /* comes back in its Measured */
    size_t layer;
    PtqScheme scheme;
    Menu *menu;
    Plan *plan;
    Path path;
    const ExportFormat *format;
    ExportOptions options;
    json_t *origin; /* the hashes, as study_plan_origin takes them */
} Errand;

void errand_clear(Errand *errand);

/* The latest errand of each kind. */
typedef struct {
    Errand slots[ERRAND_KINDS];
    bool due[ERRAND_KINDS];
} Errands;

/* Takes over what the errand owns. A save also replaces the draft before it. */
void errands_put(Errands *errands, const Errand *errand);
/* Moves out the errand of this kind; false when there is none. */
bool errands_take(Errands *errands, ErrandKind kind, Errand *errand);
void errands_clear(Errands *errands);

/* One layer's or a plan's effect on the held-out text; the perplexities are a plan's alone. */
typedef struct {
    uint64_t ticket;
    double kl, kl_stderr, perplexity, base_perplexity;
    size_t blocks;
    double chain[]; /* the hidden state's relative squared error after each block */
} Measured;
