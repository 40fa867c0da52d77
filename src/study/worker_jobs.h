/* What the worker's thread is doing. The foreground answers the newest key; the background does
 * the rest, and serves the foreground from inside its progress reports. Private to worker*.c. */
#pragma once

#include "study/worker_mailbox.h"

/* What the background can do, beside the errands, whose kinds come first. */
enum { TASK_PREPARE = ERRAND_KINDS, TASK_TRACE, TASK_REST, TASK_NONE };

typedef struct {
    Worker *worker;
    Study *study;
    Progress profiling, trying, looking, background; /* they differ in what cancels them */
    double progress_time;                            /* of the last event; 0 when none is showing */

    Request request;
    uint64_t serial;
    bool waiting;  /* the request is to be answered again once its layer is ready */
    bool untraced; /* in this visit, trials may have gone without a predicted KL */
    struct {
        bool weights, inputs, preparation, tracing;
    } done; /* in this visit, well or badly */

    Errands errands;  /* without the one that is running */
    bool sweep_first; /* it was asked for after the request */
    int task;         /* that the background is on */

    bool text_read;
    size_t preparing;  /* the layer that the background is on */
    size_t next_layer; /* the first that the background has not been through */
} Jobs;

/* `context` is the Jobs, as a Progress passes it. */
void jobs_send_notice(void *context, const char *line);
void jobs_send_progress(Jobs *jobs, const char *stage, double done, double total);
void jobs_end_progress(Jobs *jobs);

/* Sends the outcome of a job for this visit. False, with nothing sent, if it was cancelled. */
bool jobs_answer(Jobs *jobs, Event *event, bool succeeded);

/* Sets the foreground's three Progress. */
void foreground_init(Jobs *jobs);
/* Returns once the newest request has all that can be given yet. */
void foreground_serve(Jobs *jobs);
