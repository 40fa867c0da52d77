#include "study/worker_jobs.h"

#include <math.h>

#include "base/text.h"

#define PROGRESS_INTERVAL 0.08 /* seconds between progress events */

void jobs_send_notice(void *context, const char *line) {
    Jobs *jobs = context;
    Event event = {.kind = EVENT_NOTICE};
    text_format(event.line, sizeof event.line, "%s", line);
    mailbox_send(jobs->worker, &event);
}

void jobs_send_progress(Jobs *jobs, const char *stage, double done, double total) {
    if (!stage || seconds_now() - jobs->progress_time < PROGRESS_INTERVAL)
        return;
    jobs->progress_time = seconds_now();
    Event event = {.kind = EVENT_PROGRESS, .share = total > 0 ? done / total : NAN};
    text_format(event.line, sizeof event.line, "%s", stage);
    mailbox_send(jobs->worker, &event);
}

void jobs_end_progress(Jobs *jobs) {
    if (jobs->progress_time > 0)
        mailbox_send(jobs->worker, &(Event){.kind = EVENT_PROGRESS, .share = NAN});
    jobs->progress_time = 0;
}

bool jobs_answer(Jobs *jobs, Event *event, bool succeeded) {
    if (!succeeded && event->error.kind == ERROR_CANCELLED)
        return false;
    event->visit = jobs->request.visit;
    event->failed = !succeeded;
    mailbox_send(jobs->worker, event);
    return true;
}
