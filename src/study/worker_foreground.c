/* Answering the newest request. */
#include "study/worker_jobs.h"
#include "study/worker_looks.h"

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
    jobs_send_progress(context, stage, done, total);
    return !looks_are_off(context);
}

static bool report_profiling(void *context, const char *stage, double done, double total) {
    jobs_send_progress(context, stage, done, total);
    return !visit_is_over(context);
}

static bool report_trying(void *context, const char *stage, double done, double total) {
    jobs_send_progress(context, stage, done, total);
    return !trial_is_off(context);
}

void foreground_init(Jobs *jobs) {
    jobs->profiling = (Progress){report_profiling, visit_is_over, jobs_send_notice, jobs};
    jobs->trying = (Progress){report_trying, trial_is_off, jobs_send_notice, jobs};
    jobs->looking = (Progress){report_looking, looks_are_off, jobs_send_notice, jobs};
}

static bool send_profile(Jobs *jobs, EventKind kind) {
    Event event = {.kind = kind};
    event.data = (kind == EVENT_WEIGHTS ? study_weight_profile : study_input_profile)(
        jobs->study, jobs->request.layer, &jobs->profiling, &event.error);
    return jobs_answer(jobs, &event, event.data != NULL);
}

static void send_preview(Jobs *jobs, const PtqScheme *scheme) {
    Event event = {.kind = EVENT_PREVIEW};
    size_t layer = jobs->request.layer, rows = study_preview_rows(jobs->study, layer, scheme);
    if (rows && study_preview(jobs->study, layer, scheme, rows, &event.preview, &jobs->trying,
                              &event.error))
        jobs_answer(jobs, &event, true);
}

static void send_trial(Jobs *jobs, const PtqScheme *scheme) {
    if (jobs->progress_time > 0 && study_trial_is_slow(jobs->study, jobs->request.layer, scheme)) {
        jobs->progress_time = 0; /* the background's line would stand still all the while */
        jobs_send_progress(jobs, "quantizing", 0, 0);
    }
    Event event = {.kind = EVENT_TRIAL};
    bool succeeded = study_try(jobs->study, jobs->request.layer, scheme, &event.trial,
                               &jobs->trying, &event.error);
    event.trial.scheme = *scheme;
    if (succeeded && ptq_scheme_equal(scheme, &jobs->request.current.scheme))
        jobs->request.current = event.trial;
    if (jobs_answer(jobs, &event, succeeded) && !trial_is_off(jobs))
        study_prepare_previews(jobs->study, jobs->request.layer, scheme);
}

static void send_look(Jobs *jobs, const Look *look) {
    if (look->kind == LOOK_DIAGNOSIS && !jobs->request.current.complete)
        return;
    Event event = {.kind = EVENT_LOOK, .look = *look};
    event.data = look_take(jobs->study, &jobs->request, look, &jobs->looking, &event.error);
    jobs_answer(jobs, &event, event.data != NULL);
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

void foreground_serve(Jobs *jobs) {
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
            jobs_answer(jobs, &(Event){.kind = EVENT_TRACED}, true);
            continue;
        } else if (!jobs->waiting || !study_is_ready(jobs->study, jobs->request.layer)) {
            return;
        }
        answer_request(jobs);
    }
}
