#include "worker/mailbox.h"

#include <stdlib.h>
#include <sys/eventfd.h>

void event_release(const Event *event) {
    free(event->data.memory);
    plan_free(event->plan);
    json_free(event->damage);
}

void mailbox_send(Worker *worker, const Event *event) {
    pthread_mutex_lock(&worker->lock);
    while (worker->event_count == MAILBOX_EVENTS && !worker->stopping)
        pthread_cond_wait(&worker->changed, &worker->lock);
    if (worker->stopping) {
        event_release(event);
    } else {
        worker->events[(worker->first_event + worker->event_count++) % MAILBOX_EVENTS] = *event;
        eventfd_write(worker->descriptor, 1);
    }
    pthread_mutex_unlock(&worker->lock);
}

uint64_t mailbox_take(Worker *worker, Request *request) {
    pthread_mutex_lock(&worker->lock);
    *request = worker->request;
    uint64_t serial = worker->serial;
    pthread_mutex_unlock(&worker->lock);
    return serial;
}

LayerSpan mailbox_focus(Worker *worker) {
    pthread_mutex_lock(&worker->lock);
    LayerSpan focus = worker->focus;
    pthread_mutex_unlock(&worker->lock);
    return focus;
}

unsigned mailbox_collect(Worker *worker, Tasks *tasks) {
    unsigned kinds = 0;
    pthread_mutex_lock(&worker->lock);
    Task task;
    for (TaskKind kind = 0; kind < TASK_KINDS; kind++)
        if (tasks_take(&worker->tasks, kind, &task)) {
            tasks_put(tasks, &task);
            kinds |= 1U << kind;
        }
    worker->posted = false;
    pthread_mutex_unlock(&worker->lock);
    return kinds;
}

void mailbox_wait(Worker *worker, uint64_t serial) {
    pthread_mutex_lock(&worker->lock);
    while (worker->serial == serial && !worker->posted && !worker->stopping)
        pthread_cond_wait(&worker->changed, &worker->lock);
    pthread_mutex_unlock(&worker->lock);
}
