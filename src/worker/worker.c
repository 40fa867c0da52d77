#include "worker/worker.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"
#include "worker/scheduler.h"

static void *thread_main(void *worker) {
    /* Below the screen and the terminal, which must show a result while the next is computed. On
     * Linux this affects only this thread and those that it starts. */
    id_t self = (id_t)gettid();
    setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + 10);
    background_run(worker);
    return NULL;
}

Worker *worker_start(const StudyOptions *options, Error *error) {
    Worker *worker = memory_new(1, sizeof *worker, error);
    if (!worker)
        return NULL;
    worker->options = options;
    worker->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    worker->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    worker->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int failure =
        worker->descriptor < 0 ? errno : pthread_create(&worker->thread, NULL, thread_main, worker);
    if (!failure)
        return worker;
    errno = failure;
    error_format_system(error, "cannot start the worker thread");
    if (worker->descriptor >= 0)
        close(worker->descriptor);
    free(worker);
    return NULL;
}

static void announce_and_unlock(Worker *worker) {
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

Draft worker_stop(Worker *worker) {
    if (!worker)
        return (Draft){0};
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    announce_and_unlock(worker);
    pthread_join(worker->thread, NULL);
    for (Event event; worker_next_event(worker, &event);)
        event_release(&event);
    close(worker->descriptor);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    tasks_clear(&worker->tasks);
    Draft draft = worker->draft;
    free(worker);
    return draft;
}

void worker_submit(Worker *worker, const Request *request) {
    pthread_mutex_lock(&worker->lock);
    worker->request = *request;
    worker->visit = request->visit;
    worker->serial++;
    worker->paused = false;
    announce_and_unlock(worker);
}

void worker_post(Worker *worker, const Task *task) {
    pthread_mutex_lock(&worker->lock);
    tasks_put(&worker->tasks, task);
    worker->posted = true;
    if (task->kind >= TASK_FIRST_LONG)
        worker->paused = false;
    announce_and_unlock(worker);
}

void worker_focus(Worker *worker, LayerSpan focus) {
    pthread_mutex_lock(&worker->lock);
    worker->focus = focus;
    pthread_mutex_unlock(&worker->lock);
}

void worker_pause(Worker *worker) {
    worker->paused = true;
}

int worker_descriptor(const Worker *worker) {
    return worker->descriptor;
}

bool worker_next_event(Worker *worker, Event *event) {
    pthread_mutex_lock(&worker->lock);
    bool found = worker->event_count > 0;
    if (found) {
        *event = worker->events[worker->first_event];
        worker->first_event = (worker->first_event + 1) % MAILBOX_EVENTS;
        eventfd_t count;
        if (--worker->event_count == 0)
            eventfd_read(worker->descriptor, &count);
    }
    if (worker->event_count == MAILBOX_EVENTS - 1)
        pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    return found;
}
