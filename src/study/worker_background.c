/* The worker's loop, and the order of its long work. */
#include "study/worker_jobs.h"
#include "study/worker_runs.h"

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
    jobs_send_progress(jobs, stage, done, total);
    if (jobs->study) {
        foreground_serve(jobs);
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
        jobs_answer(jobs, &event, false);
}

static void trace_layer(Jobs *jobs) {
    uint64_t visit = jobs->request.visit;
    Event event = {.kind = EVENT_TRACED};
    bool succeeded = study_trace(jobs->study, jobs->request.layer, &jobs->background, &event.error);
    if (visit == jobs->request.visit)
        jobs->done.tracing = succeeded || jobs_answer(jobs, &event, false);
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
    foreground_init(&jobs);
    jobs.background = (Progress){report_background, background_is_off, jobs_send_notice, &jobs};

    Event event = {0};
    event.study = jobs.study = study_open(worker->options, &jobs.background, &event.error);
    event.kind = jobs.study ? EVENT_OPENED : EVENT_OPEN_FAILED;
    jobs_end_progress(&jobs);
    mailbox_send(worker, &event);
    if (!jobs.study)
        return;
    while (!worker->stopping) {
        jobs.task = TASK_NONE;
        foreground_serve(&jobs);
        collect_errands(&jobs);
        keep_plans(&jobs);
        if (!advance_background(&jobs)) {
            jobs_end_progress(&jobs);
            mailbox_wait(worker, jobs.serial);
        }
    }
    collect_errands(&jobs);
    keep_plans(&jobs);
    errands_clear(&jobs.errands);
    study_close(jobs.study);
}
