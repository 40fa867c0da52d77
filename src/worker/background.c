/* The worker's loop, and the order of its long work. */
#include <stdlib.h>

#include "worker/scheduler.h"
#include "worker/task_runner.h"

static bool background_is_off(void *context) {
    Scheduler *scheduler = context;
    return scheduler->worker->stopping || scheduler->worker->paused;
}

static void collect_tasks(Scheduler *scheduler) {
    if (scheduler->worker->posted &&
        mailbox_collect(scheduler->worker, &scheduler->agenda.tasks) & 1U << TASK_SWEEP)
        scheduler->agenda.sweep_first = true;
}

static void keep_plans(Scheduler *scheduler) {
    Task task;
    for (TaskKind kind = TASK_SAVE; kind <= TASK_DRAFT; kind++)
        if (tasks_take(&scheduler->agenda.tasks, kind, &task)) {
            run_keeping(scheduler->worker, scheduler->study, &task);
            task_clear(&task);
        }
}

static void yield_to_foreground(void *context) {
    Scheduler *scheduler = context;
    foreground_serve(scheduler);
    collect_tasks(scheduler);
    /* Before that, this call may come from inside what a draft has to open. */
    if (!scheduler->agenda.waiting)
        keep_plans(scheduler);
}

static bool report_background(void *context, const char *stage, double done, double total) {
    Scheduler *scheduler = context;
    scheduler_report(scheduler, stage, done, total);
    return !agenda_should_preempt(&scheduler->agenda, study_model(scheduler->study),
                                  scheduler->request.layer);
}

static void read_text(Scheduler *scheduler) {
    Event event = {.kind = EVENT_TEXT};
    /* No request is served from inside, as a trial may itself need the text. */
    if (study_calibration_text(scheduler->study, &event.text, &scheduler->profiling,
                               &event.error)) {
        mailbox_send(scheduler->worker, &event);
    } else if (event.error.kind == ERROR_CANCELLED) {
        return;
    } else {
        scheduler->next_layer = NO_LAYER; /* preparing the current layer will report the cause */
    }
    scheduler->text_read = true;
}

static void prepare_layer(Scheduler *scheduler, size_t layer) {
    Event event = {.kind = EVENT_INPUTS};
    scheduler->agenda.calibrating = layer;
    bool succeeded = calibrate_layer(scheduler->study, layer, &scheduler->background, &event.error);
    scheduler->agenda.calibrating = NO_LAYER;
    if (!succeeded && event.error.kind == ERROR_CANCELLED)
        return;
    bool current = layer == scheduler->request.layer;
    scheduler->agenda.visit.calibrated |= current;
    if (layer == scheduler->next_layer)
        scheduler->next_layer++;
    if (succeeded)
        return;
    if (model_can_run(study_model(scheduler->study)))
        scheduler->next_layer = NO_LAYER; /* every later block would fail in the same place */
    if (current) /* another layer's failure is told when that layer is opened */
        scheduler_answer(scheduler, &event, false);
}

static void backward_to_layer(Scheduler *scheduler) {
    uint64_t visit = scheduler->request.visit;
    Event event = {.kind = EVENT_GRADIENTS};
    bool succeeded = study_backward(scheduler->study, scheduler->request.layer,
                                    &scheduler->background, &event.error);
    if (visit == scheduler->request.visit)
        scheduler->agenda.visit.ran_backward =
            succeeded || scheduler_answer(scheduler, &event, false);
}

static void gather_curvature(Scheduler *scheduler) {
    uint64_t visit = scheduler->request.visit;
    unsigned needs = scheduler->agenda.awaited;
    Error error;
    bool succeeded = study_prepare_curvature(scheduler->study, scheduler->request.layer, needs,
                                             &scheduler->background, &error);
    if (visit != scheduler->request.visit)
        return;
    if (succeeded) {
        scheduler->agenda.visit.gathered |= needs;
    } else if (error.kind != ERROR_CANCELLED) {
        scheduler->agenda.visit.ungatherable |= needs;
        scheduler->curvature_error = error;
    }
}

/* Once every block is calibrated. */
static void note_experts(Scheduler *scheduler) {
    Event event = {.kind = EVENT_ERROR};
    bool succeeded =
        study_note_experts(scheduler->study, NULL, &scheduler->background, &event.error);
    if (!succeeded && event.error.kind == ERROR_CANCELLED)
        return;
    scheduler->next_layer = NO_LAYER;
    if (!succeeded)
        mailbox_send(scheduler->worker, &event);
}

static void do_task(Scheduler *scheduler, TaskKind kind) {
    Task task;
    if (!tasks_take(&scheduler->agenda.tasks, kind, &task))
        return;
    if (ranking_run(scheduler, &task) && run_task(scheduler->worker, scheduler->study, &task,
                                                  &scheduler->background, &scheduler->inspecting))
        task_clear(&task);
    else
        tasks_put_back(&scheduler->agenda.tasks, &task);
}

/* Does one piece of background work; false when there is none. */
static bool advance_background(Scheduler *scheduler) {
    const Model *model = study_model(scheduler->study);
    if (scheduler->serial == 0 || background_is_off(scheduler))
        return false;
    Work work = agenda_most_urgent(&scheduler->agenda);
    scheduler->agenda.running = work;
    if (model_can_run(model) && !scheduler->text_read)
        read_text(scheduler);
    else if (work.kind == WORK_TASK)
        do_task(scheduler, work.task);
    else if (work.kind == WORK_CALIBRATE)
        prepare_layer(scheduler, scheduler->request.layer);
    else if (work.kind == WORK_CURVATURE)
        gather_curvature(scheduler);
    else if (work.kind == WORK_BACKWARD)
        backward_to_layer(scheduler);
    else if (work.kind == WORK_REMEDIES)
        remedy_search_advance(scheduler);
    else if (scheduler->next_layer == model->layer_count)
        note_experts(scheduler);
    else if (scheduler->next_layer > model->layer_count)
        return false;
    else if (scheduler->next_layer == scheduler->request.layer)
        scheduler->next_layer++;
    else
        prepare_layer(scheduler, scheduler->next_layer);
    return true;
}

/* Leaves no study after a failure. */
static void open_study(Scheduler *scheduler, Error *error) {
    const StudyOptions *options = scheduler->worker->options;
    if (study_stdin_count(options) > 0) /* it is the keyboard */
        error_usage(error, "the TUI cannot take text from standard input; name a file");
    else
        scheduler->study = study_open(options, &scheduler->background, error);
    if (!scheduler->study || !options->against)
        return;
    scheduler->against = quantized_file_open(options->against, study_model(scheduler->study),
                                             options->refresh, &scheduler->background, error);
    if (!scheduler->against) {
        study_close(scheduler->study);
        scheduler->study = NULL;
    } else if (scheduler->against->rounds_activations) {
        progress_notice(&scheduler->background,
                        "The file also rounds activations; its row has its weights alone.");
    }
}

void background_run(Worker *worker) {
    Scheduler scheduler = {.worker = worker, .agenda.calibrating = NO_LAYER};
    foreground_init(&scheduler);
    scheduler.background = scheduler_progress(&scheduler, background_is_off);

    Event event = {0};
    open_study(&scheduler, &event.error);
    event.study = scheduler.study;
    event.kind = scheduler.study ? EVENT_OPENED : EVENT_OPEN_FAILED;
    scheduler_end_progress(&scheduler);
    mailbox_send(worker, &event);
    if (!scheduler.study)
        return;
    scheduler.background.report = report_background;
    scheduler.background.yield = yield_to_foreground;
    while (!worker->stopping) {
        scheduler.agenda.running.kind = WORK_NONE;
        foreground_serve(&scheduler);
        collect_tasks(&scheduler);
        keep_plans(&scheduler);
        if (!advance_background(&scheduler)) {
            scheduler_end_progress(&scheduler);
            mailbox_wait(worker, scheduler.serial);
        }
    }
    collect_tasks(&scheduler);
    keep_plans(&scheduler);
    tasks_clear(&scheduler.agenda.tasks);
    free(scheduler.ranked);
    quantized_file_close(scheduler.against);
    study_close(scheduler.study);
}
