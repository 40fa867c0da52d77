/* The part of a worker that two threads share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "worker/worker.h"

enum { MAILBOX_EVENTS = 64 };

struct Worker {
    const StudyOptions *options;
    pthread_t thread;
    int descriptor;
    Draft draft; /* the thread's, until it is joined */

    pthread_mutex_t lock; /* guards what follows; the atomics may also be read without it */
    pthread_cond_t changed;
    Request request;
    _Atomic uint64_t serial, visit; /* of the latest request */
    Tasks tasks;
    LayerSpan focus;
    atomic_bool posted; /* since they were last collected */
    atomic_bool paused, stopping;
    Event events[MAILBOX_EVENTS]; /* a ring */
    size_t first_event, event_count;
};

/* Waits while the ring is full. */
void mailbox_send(Worker *worker, const Event *event);
/* Copies the latest request and returns its serial number. */
uint64_t mailbox_take(Worker *worker, Request *request);
LayerSpan mailbox_focus(Worker *worker);
/* Moves the posted tasks among `tasks`. Gives their kinds, as bits. */
unsigned mailbox_collect(Worker *worker, Tasks *tasks);
/* Sleeps until there is a request after `serial` or a task, or the worker stops. */
void mailbox_wait(Worker *worker, uint64_t serial);
