/* A thread that owns a Study, so that a front end never waits: requests in, events out.
 *
 * The latest request is the foreground, and cancels what is left of the one before. The rest is
 * the background, in this order: an export; measurements; a plan's check; calibration, curvature
 * and gradients for the request's layer, and the sweep, whichever was asked for last; the
 * request's remedies; calibrating the other layers. */
#pragma once

#include "inspect/inspect.h"
#include "inspect/preview.h"
#include "inspect/remedies.h"
#include "worker/task.h"

enum { REQUEST_MAX_SCHEMES = 16, REQUEST_MAX_INSPECTIONS = 64 };

/* The calls of inspect.h, each with the member of Payload that answers it. */
typedef enum {
    INSPECT_SMOOTHED_WEIGHTS, /* profile */
    INSPECT_ACTIVATIONS,      /* profile */
    INSPECT_WEIGHT_MAP,       /* map */
    INSPECT_ERRORS,           /* errors */
    INSPECT_SALIENCY,         /* saliency */
    INSPECT_PROBE,            /* probe */
    INSPECT_DIAGNOSIS,        /* diagnosis, of the request's current trial */
    INSPECT_REMEDIES,         /* search; asked for by Request.remedies, and sent as it grows */
} InspectionKind;

typedef struct {
    InspectionKind kind;
    PtqScheme scheme;
    TokenPart part; /* for INSPECT_ACTIVATIONS */
} Inspection;

typedef struct {
    Trial trial;
    PtqScheme remedy;
} Diagnosis;

typedef enum {
    REMEDIES_NONE,
    REMEDIES_AT_HAND, /* when there is time: those that need no backward pass of their own */
    REMEDIES_ALL,     /* now, and the cause too */
} RemedyDemand;

typedef struct {
    Remedies remedies;
    bool is_ranked; /* those at hand are all tried */
    bool has_cause; /* which comes last */
    Cause cause;
} RemedySearch;

/* A rough predicted KL, to be shown until the layer's result comes, and for nothing else. */
typedef struct {
    PtqScheme scheme;
    double kl;
    size_t tokens; /* that it rests on */
} Provisional;

typedef struct {
    size_t first, end;
} LayerSpan;

/* An answer too large for an event, in one allocation. */
typedef union {
    void *memory; /* to test for an answer of any type, and to free it */
    Profile *profile;
    HeatMap *map;
    ErrorDetail *errors;
    Saliency *saliency;
    Trial *probe;
    Diagnosis *diagnosis;
    RemedySearch *search;
    Measured *measured;
} Payload;

typedef struct {
    /* Names one stay on a layer, from 1. Profiles are sent once a visit. */
    uint64_t visit;
    Effort effort; /* for the record; the schemes hold its words */
    size_t layer;
    PtqScheme schemes[REQUEST_MAX_SCHEMES]; /* tried in this order */
    bool previews[REQUEST_MAX_SCHEMES];     /* which to preview before any is tried, if slow */
    size_t scheme_count;
    Inspection inspections[REQUEST_MAX_INSPECTIONS]; /* taken in this order, after the schemes */
    size_t inspection_count;
    Trial current;         /* while it is not complete, its scheme is among those to try */
    bool wants_file;       /* the figures of the options' `against` on this layer */
    RemedyDemand remedies; /* for the current trial */
} Request;

typedef enum {
    EVENT_OPENED,      /* study */
    EVENT_OPEN_FAILED, /* error; nothing follows */
    EVENT_PROGRESS,    /* line and share; an empty line when the work has ended */
    EVENT_NOTICE,      /* line */
    EVENT_ERROR,       /* error, from the background */
    EVENT_TEXT,        /* text */
    /* These answer a visit. When `failed` is set they carry an error in place of the answer. */
    EVENT_WEIGHTS,    /* data.profile */
    EVENT_INPUTS,     /* data.profile */
    EVENT_INSPECTION, /* inspection and data */
    EVENT_PREVIEW,    /* preview; it never fails, as the trial that follows tells the cause */
    EVENT_TRIAL,      /* trial, whose scheme is always set; an incomplete one is sent again */
    EVENT_FILE,       /* result, whose scheme is the type that the file stores */
    EVENT_GRADIENTS,  /* from now on the layer's trials have a predicted KL */
    /* These answer tasks, and may fail in the same way. */
    EVENT_PROVISIONAL, /* layer and provisional, ahead of the sweep; it never fails */
    EVENT_SCORE,       /* layer and result, from the sweep */
    EVENT_SWEPT,       /* the sweep has ended */
    EVENT_MEASURED,    /* layer, result and data.measured */
    EVENT_EVALUATED,   /* data.measured */
    EVENT_COMPARED,    /* data.measured, of a preset's stock mix */
    EVENT_CHECKED,     /* ticket and plan */
    EVENT_SAVED,       /* line, the path and any notes on vLLM; warns, if there are notes */
    EVENT_DRAFTED,     /* the history has changed */
    EVENT_EXPORTED,    /* line, what was written where */
} EventKind;

typedef struct {
    EventKind kind;
    uint64_t visit;
    bool failed;
    Payload data; /* the receiver's to free */
    Plan *plan;   /* likewise */
    Json *damage; /* likewise; with a measurement, its worst tokens (study_put_damage) */
    union {
        const Study *study; /* for its calls that any thread may make, until worker_stop */
        struct {
            char line[1024];
            double share; /* done, from 0 to 1; NaN where unknown */
            bool warns;
        };
        struct {
            size_t layer;
            Result result;
            Provisional provisional;
        };
        uint64_t ticket;
        TextSummary text;
        Trial trial;
        Preview preview;
        Inspection inspection;
    };
    Error error;
} Event;

/* Frees what the receiver has not taken. */
void event_release(const Event *event);

/* What became of the last plan that was sent to be saved or kept. */
typedef struct {
    int64_t run; /* where the history has it; 0 if it was saved, or there was none */
    bool failed;
    Error error;
} Draft;

typedef struct Worker Worker;

/* Returns at once; the model opens on the thread. `options` is borrowed until worker_stop. */
Worker *worker_start(const StudyOptions *options, Error *error);
/* Cancels all work but saves and drafts, waits for the thread and closes the study. */
Draft worker_stop(Worker *worker);

void worker_submit(Worker *worker, const Request *request);
/* Replaces any task of its kind, and takes over what it owns. */
void worker_post(Worker *worker, const Task *task);
/* The layers in view, perhaps none, which a sweep takes first. It cancels nothing. */
void worker_focus(Worker *worker, LayerSpan focus);
/* Stops the background and the inspections until the next request or long task. */
void worker_pause(Worker *worker);

/* Readable while events wait. */
int worker_descriptor(const Worker *worker);
/* Takes the oldest event; false when there is none. */
bool worker_next_event(Worker *worker, Event *event);
