/* Work on the whole model that a front end hands to the worker, beside its Request. */
#pragma once

#include "export/format.h"
#include "plan/candidates.h"
#include "store/result.h"
#include "study/planning.h"

/* In order of urgency. */
typedef enum {
    TASK_SAVE,  /* plan and path */
    TASK_DRAFT, /* plan */
    TASK_CANCEL_EXPORT,
    TASK_EXPORT,   /* plan, path, format and options */
    TASK_VERIFY,   /* origin; what differs comes as a notice */
    TASK_MEASURE,  /* layer and scheme */
    TASK_EVALUATE, /* plan */
    TASK_COMPARE,  /* preset */
    TASK_CHECK, /* candidate set, bits and preset; with no candidate set it only stops the last */
    TASK_SWEEP, /* candidate set, and `shown` */
    TASK_KINDS,
    TASK_FIRST_LONG = TASK_CANCEL_EXPORT /* from here on they run in the background */
} TaskKind;

/* It owns its candidate sets, its plan and its origin. */
typedef struct {
    TaskKind kind;
    uint64_t ticket; /* comes back in its Measured, or its event */
    size_t layer;
    PtqScheme scheme;
    Candidates *candidates;
    Candidates *shown; /* the part of that which is worth provisional figures; or NULL */
    double bits;       /* the budget */
    const Preset *preset;
    Plan *plan;
    Effort effort; /* that the plan was made under */
    Path path;
    const ExportFormat *format;
    ExportOptions options;
    PlanOrigin origin;
} Task;

void task_clear(Task *task);

/* The latest task of each kind. */
typedef struct {
    Task slots[TASK_KINDS];
    bool due[TASK_KINDS];
} Tasks;

/* Takes over what the task owns. A save also replaces the draft before it, and an export and its
 * cancellation replace each other. */
void tasks_put(Tasks *tasks, const Task *task);
/* Puts back an interrupted task, or clears it if a later one has replaced it. */
void tasks_put_back(Tasks *tasks, Task *task);
/* Moves out the task of this kind; false when there is none. */
bool tasks_take(Tasks *tasks, TaskKind kind, Task *task);
void tasks_clear(Tasks *tasks);

/* One layer's or a plan's effect on the held-out text; the perplexities are a plan's alone. */
typedef struct {
    uint64_t ticket;
    double kl, kl_stderr, perplexity, base_perplexity;
    size_t blocks;
    double chain[]; /* the hidden state's relative squared error after each block */
} Measured;
