/* What the worker's thread does, and in which order. */
#include <math.h>

#include "base/text.h"
#include "study/worker_looks.h"
#include "study/worker_mailbox.h"
#include "study/worker_runs.h"

#define PROGRESS_INTERVAL 0.08 /* seconds between progress events */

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

static void send_notice(void *context, const char *line) {
    Jobs *jobs = context;
    Event event = {.kind = EVENT_NOTICE};
    text_format(event.line, sizeof event.line, "%s", line);
    mailbox_send(jobs->worker, &event);
}

static void send_progress(Jobs *jobs, const char *stage, double done, double total) {
    if (!stage || seconds_now() - jobs->progress_time < PROGRESS_INTERVAL)
        return;
    jobs->progress_time = seconds_now();
    Event event = {.kind = EVENT_PROGRESS, .share = total > 0 ? done / total : NAN};
    text_format(event.line, sizeof event.line, "%s", stage);
    mailbox_send(jobs->worker, &event);
}

static void end_progress(Jobs *jobs) {
    if (jobs->progress_time > 0)
        mailbox_send(jobs->worker, &(Event){.kind = EVENT_PROGRESS, .share = NAN});
    jobs->progress_time = 0;
}

/* Sends the outcome of a job for this visit. False, with nothing sent, if it was cancelled. */
static bool answer(Jobs *jobs, Event *event, bool succeeded) {
    if (!succeeded && event->error.kind == ERROR_CANCELLED)
        return false;
    event->visit = jobs->request.visit;
    event->failed = !succeeded;
    mailbox_send(jobs->worker, event);
    return true;
}

/* The foreground */

static bool visit_is_over(void *context) {
    Jobs *jobs = context;
    return jobs->worker->stopping || jobs->worker->visit != jobs->request.visit;
}

static bool request_is_stale(void *context) {
    Jobs *jobs = context;
    return jobs->worker->stopping || jobs->worker->serial != jobs->serial;
}

static bool looks_are_off(void *context) {
    Jobs *jobs = context;
    return request_is_stale(jobs) || jobs->worker->paused;
}

/* In sequence a trial calibrates, which is long enough to be worth pausing. */
static bool trial_is_off(void *context) {
    Jobs *jobs = context;
    return jobs->worker->options->sequential ? looks_are_off(jobs) : request_is_stale(jobs);
}

static bool report_looking(void *context, const char *stage, double done, double total) {
    send_progress(context, stage, done, total);
    return !looks_are_off(context);
}

static bool report_profiling(void *context, const char *stage, double done, double total) {
    send_progress(context, stage, done, total);
    return !visit_is_over(context);
}

static bool report_trying(void *context, const char *stage, double done, double total) {
    send_progress(context, stage, done, total);
    return !trial_is_off(context);
}

static bool send_profile(Jobs *jobs, EventKind kind) {
    Event event = {.kind = kind};
    event.data = (kind == EVENT_WEIGHTS ? study_weight_profile : study_input_profile)(
        jobs->study, jobs->request.layer, &jobs->profiling, &event.error);
    return answer(jobs, &event, event.data != NULL);
}

static void send_preview(Jobs *jobs, const PtqScheme *scheme) {
    Event event = {.kind = EVENT_PREVIEW};
    size_t layer = jobs->request.layer, rows = study_preview_rows(jobs->study, layer, scheme);
    if (rows && study_preview(jobs->study, layer, scheme, rows, &event.preview, &jobs->trying,
                              &event.error))
        answer(jobs, &event, true);
}

static void send_trial(Jobs *jobs, const PtqScheme *scheme) {
    if (jobs->progress_time > 0 && study_trial_is_slow(jobs->study, jobs->request.layer, scheme)) {
        jobs->progress_time = 0; /* the background's line would stand still all the while */
        send_progress(jobs, "quantizing", 0, 0);
    }
    Event event = {.kind = EVENT_TRIAL};
    bool succeeded = study_try(jobs->study, jobs->request.layer, scheme, &event.trial,
                               &jobs->trying, &event.error);
    event.trial.scheme = *scheme;
    if (succeeded && ptq_scheme_equal(scheme, &jobs->request.current.scheme))
        jobs->request.current = event.trial;
    if (answer(jobs, &event, succeeded) && !trial_is_off(jobs))
        study_prepare_previews(jobs->study, jobs->request.layer, scheme);
}

static void send_look(Jobs *jobs, const Look *look) {
    if (look->kind == LOOK_DIAGNOSIS && !jobs->request.current.complete)
        return;
    Event event = {.kind = EVENT_LOOK, .look = *look};
    event.data = look_take(jobs->study, &jobs->request, look, &jobs->looking, &event.error);
    answer(jobs, &event, event.data != NULL);
}

static void answer_request(Jobs *jobs) {
    const Request *request = &jobs->request;
    jobs->waiting = !study_is_ready(jobs->study, request->layer);
    jobs->untraced |= !study_is_traced(jobs->study, request->layer);
    if (!jobs->done.weights)
        jobs->done.weights = send_profile(jobs, EVENT_WEIGHTS);
    if (!jobs->done.inputs && !jobs->waiting && !visit_is_over(jobs) &&
        model_has_input(study_model(jobs->study), request->layer))
        jobs->done.inputs = send_profile(jobs, EVENT_INPUTS);
    for (size_t i = 0; i < request->scheme_count && !trial_is_off(jobs); i++)
        if (request->previews[i])
            send_preview(jobs, &request->schemes[i]);
    for (size_t i = 0; i < request->scheme_count && !trial_is_off(jobs); i++)
        if (!jobs->waiting || !scheme_needs_calibration(&request->schemes[i]))
            send_trial(jobs, &request->schemes[i]);
    for (size_t i = 0; i < request->look_count && !jobs->waiting && !looks_are_off(jobs); i++)
        send_look(jobs, &request->looks[i]);
}

static void serve_foreground(Jobs *jobs) {
    while (!jobs->worker->stopping) {
        if (request_is_stale(jobs)) {
            uint64_t visit = jobs->request.visit;
            jobs->serial = mailbox_take(jobs->worker, &jobs->request);
            jobs->sweep_first = false;
            if (jobs->request.visit != visit) {
                jobs->done.weights = jobs->done.inputs = jobs->done.preparation = false;
                jobs->done.tracing = jobs->untraced = false;
            }
        } else if (jobs->untraced && study_is_traced(jobs->study, jobs->request.layer)) {
            jobs->untraced = false;
            answer(jobs, &(Event){.kind = EVENT_TRACED}, true);
            continue;
        } else if (!jobs->waiting || !study_is_ready(jobs->study, jobs->request.layer)) {
            return;
        }
        answer_request(jobs);
    }
}

/* The background */

static bool background_is_off(void *context) {
    Jobs *jobs = context;
    return jobs->worker->stopping || jobs->worker->paused;
}

static void collect_errands(Jobs *jobs) {
    if (jobs->worker->posted && mailbox_collect(jobs->worker, &jobs->errands) & 1U << ERRAND_SWEEP)
        jobs->sweep_first = true;
}

static void keep_plans(Jobs *jobs) {
    Errand errand;
    for (ErrandKind kind = ERRAND_SAVE; kind <= ERRAND_DRAFT; kind++)
        if (errands_take(&jobs->errands, kind, &errand)) {
            run_keeping(jobs->worker, jobs->study, &errand);
            errand_clear(&errand);
        }
}

static bool wants(const Jobs *jobs, ErrandKind kind) {
    return jobs->errands.due[kind] || jobs->task == (int)kind;
}

static int most_urgent_task(const Jobs *jobs) {
    for (ErrandKind kind = ERRAND_FIRST_LONG; kind < ERRAND_SWEEP; kind++)
        if (wants(jobs, kind))
            return (int)kind;
    if (jobs->sweep_first && wants(jobs, ERRAND_SWEEP))
        return ERRAND_SWEEP;
    if (jobs->waiting && !jobs->done.preparation)
        return TASK_PREPARE;
    if (jobs->untraced && !jobs->waiting && !jobs->done.tracing)
        return TASK_TRACE;
    return wants(jobs, ERRAND_SWEEP) ? ERRAND_SWEEP : TASK_REST;
}

/* A forward pass reaches later blocks through this one, so it is dropped only for an earlier. */
static bool should_change_course(const Jobs *jobs) {
    if (jobs->task == TASK_NONE)
        return false;
    int urgent = most_urgent_task(jobs);
    if (urgent != TASK_PREPARE || jobs->preparing == NO_LAYER)
        return urgent != jobs->task || (urgent < ERRAND_KINDS && jobs->errands.due[urgent]);
    const Model *model = study_model(jobs->study);
    size_t wanted = jobs->request.layer;
    if (!model_can_run(model))
        return wanted != jobs->preparing;
    return model->layers[wanted].stage < model->layers[jobs->preparing].stage;
}

static bool report_background(void *context, const char *stage, double done, double total) {
    Jobs *jobs = context;
    send_progress(jobs, stage, done, total);
    if (jobs->study) {
        serve_foreground(jobs);
        collect_errands(jobs);
        /* Before that, this call may come from inside what a draft has to open. */
        if (!jobs->waiting)
            keep_plans(jobs);
    }
    return !background_is_off(jobs) && !should_change_course(jobs);
}

static void read_text(Jobs *jobs) {
    Event event = {.kind = EVENT_TEXT};
    /* No request is served from inside, as a trial may itself need the text. */
    if (study_calibration_text(jobs->study, &event.text, &jobs->profiling, &event.error)) {
        mailbox_send(jobs->worker, &event);
    } else if (event.error.kind == ERROR_CANCELLED) {
        return;
    } else {
        jobs->next_layer = NO_LAYER; /* preparing the current layer will report the cause */
    }
    jobs->text_read = true;
}

static bool prepare(Jobs *jobs, size_t layer, Error *error) {
    jobs->preparing = layer;
    bool succeeded = study_prepare(jobs->study, layer, &jobs->background, error);
    jobs->preparing = NO_LAYER;
    return succeeded;
}

static void prepare_layer(Jobs *jobs, size_t layer) {
    Event event = {.kind = EVENT_INPUTS};
    bool succeeded = prepare(jobs, layer, &event.error);
    if (!succeeded && event.error.kind == ERROR_CANCELLED)
        return;
    bool current = layer == jobs->request.layer;
    jobs->done.preparation |= current;
    if (layer == jobs->next_layer)
        jobs->next_layer++;
    if (succeeded)
        return;
    if (model_can_run(study_model(jobs->study)))
        jobs->next_layer = NO_LAYER; /* every later block would fail in the same place */
    if (current)                     /* another layer's failure is told when that layer is opened */
        answer(jobs, &event, false);
}

static void trace_layer(Jobs *jobs) {
    uint64_t visit = jobs->request.visit;
    Event event = {.kind = EVENT_TRACED};
    bool succeeded = study_trace(jobs->study, jobs->request.layer, &jobs->background, &event.error);
    if (visit == jobs->request.visit)
        jobs->done.tracing = succeeded || answer(jobs, &event, false);
}

static void do_errand(Jobs *jobs, ErrandKind kind) {
    Errand errand;
    if (!errands_take(&jobs->errands, kind, &errand))
        return;
    if (run_errand(jobs->worker, jobs->study, &errand, &jobs->background, &jobs->looking) ||
        jobs->errands.due[kind])
        errand_clear(&errand);
    else
        errands_put(&jobs->errands, &errand);
}

/* Does one piece of background work; false when there is none. */
static bool advance_background(Jobs *jobs) {
    const Model *model = study_model(jobs->study);
    if (jobs->serial == 0 || background_is_off(jobs))
        return false;
    int task = jobs->task = most_urgent_task(jobs);
    if (model_can_run(model) && !jobs->text_read)
        read_text(jobs);
    else if (task < ERRAND_KINDS)
        do_errand(jobs, (ErrandKind)task);
    else if (task == TASK_PREPARE)
        prepare_layer(jobs, jobs->request.layer);
    else if (task == TASK_TRACE)
        trace_layer(jobs);
    else if (jobs->next_layer >= model->layer_count)
        return false;
    else if (jobs->next_layer == jobs->request.layer)
        jobs->next_layer++;
    else
        prepare_layer(jobs, jobs->next_layer);
    return true;
}

void worker_run_jobs(Worker *worker) {
    Jobs jobs = {.worker = worker, .preparing = NO_LAYER, .task = TASK_NONE};
    jobs.profiling = (Progress){report_profiling, visit_is_over, send_notice, &jobs};
    jobs.trying = (Progress){report_trying, trial_is_off, send_notice, &jobs};
    jobs.looking = (Progress){report_looking, looks_are_off, send_notice, &jobs};
    jobs.background = (Progress){report_background, background_is_off, send_notice, &jobs};

    Event event = {0};
    event.study = jobs.study = study_open(worker->options, &jobs.background, &event.error);
    event.kind = jobs.study ? EVENT_OPENED : EVENT_OPEN_FAILED;
    end_progress(&jobs);
    mailbox_send(worker, &event);
    if (!jobs.study)
        return;
    while (!worker->stopping) {
        jobs.task = TASK_NONE;
        serve_foreground(&jobs);
        collect_errands(&jobs);
        keep_plans(&jobs);
        if (!advance_background(&jobs)) {
            end_progress(&jobs);
            mailbox_wait(worker, jobs.serial);
        }
    }
    collect_errands(&jobs);
    keep_plans(&jobs);
    errands_clear(&jobs.errands);
    study_close(jobs.study);
}
