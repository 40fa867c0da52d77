/* The state of the worker's thread. The foreground answers the newest key; the background does
 * the rest, and yields to the foreground between pieces of work. */
#pragma once

#include "audit/audit.h"
#include "worker/agenda.h"
#include "worker/mailbox.h"

typedef struct {
    Provisional mean;
    size_t rounds;
} RankedLayer;

typedef struct {
    Worker *worker;
    Study *study;
    QuantizedFile *against;                 /* or NULL */
    Progress profiling, trying, inspecting; /* the foreground's, by what cancels them */
    Progress background;                    /* the only one that yields */
    double progress_time;                   /* of the last event; 0 when none is showing */

    Request request;
    uint64_t serial;
    Agenda agenda;
    Error curvature_error; /* behind the visit's `ungatherable` */
    RemedySearch search;
    uint64_t search_visit;
    RankedLayer *ranked; /* by layer; NULL until there are provisional figures */
    bool text_read;
    size_t next_layer; /* the first that the background has not been through */
} Scheduler;

/* Sends reports and notices as events, until `cancelled`, which gets the Scheduler. */
Progress scheduler_progress(Scheduler *scheduler, bool (*cancelled)(void *context));
/* As Progress.report; it never cancels. */
bool scheduler_report(void *context, const char *stage, double done, double total);
void scheduler_end_progress(Scheduler *scheduler);

/* Sends the outcome of a job for this visit. False, with nothing sent, if it was cancelled. */
bool scheduler_answer(Scheduler *scheduler, Event *event, bool succeeded);

/* Sets the foreground's three Progress. */
void foreground_init(Scheduler *scheduler);
/* Returns once the newest request has all that can be given yet. */
void foreground_serve(Scheduler *scheduler);

/* Takes one step of the agenda's remedies, and sends the search as it then stands. */
void remedy_search_advance(Scheduler *scheduler);

/* Ahead of a sweep: sends provisional figures for what it shows, where they come much sooner. False
 * if it was cancelled; any other failure is left for the sweep to meet and to tell. */
bool ranking_run(Scheduler *scheduler, const Task *task);

/* The thread's body. */
void background_run(Worker *worker);
