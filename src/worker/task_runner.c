#include "worker/task_runner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "estimate/estimate.h"
#include "export/vllm_notes.h"
#include "report/outcome.h"
#include "study/evaluation.h"
#include "study/exporting.h"
#include "study/planning.h"
#include "worker/focus.h"
#include "worker/mailbox.h"

bool calibrate_layer(Study *study, size_t layer, const Progress *progress, Error *error) {
    return study_advise_calibration(study, progress, error) &&
           study_prepare(study, layer, progress, error);
}

static void add_note(void *context, const char *note) {
    Event *event = context;
    size_t used = strlen(event->line);
    text_format(event->line + used, sizeof event->line - used, "; %s", note);
    event->warns = true;
}

void run_keeping(Worker *worker, Study *study, const Task *task) {
    bool saves = task->kind == TASK_SAVE;
    Event event = {.kind = saves ? EVENT_SAVED : EVENT_ERROR};
    int64_t run = 0;
    study_set_plan_effort(study, task->effort);
    Json *object = study_keep_plan(study, task->plan, saves ? task->path.text : NULL, &run, NULL,
                                   &event.error);
    event.failed = !object;
    json_free(object);
    worker->draft = (Draft){saves && !event.failed ? 0 : run, event.failed, event.error};
    text_format(event.line, sizeof event.line, "%s", task->path.text);
    if (saves && !event.failed)
        vllm_note_plan(task->plan, &(Progress){.notice = add_note, .context = &event});
    if (!saves && !event.failed)
        event.kind = EVENT_DRAFTED;
    mailbox_send(worker, &event);
}

static Measured *measured_from(const Evaluation *e, uint64_t ticket, Error *error) {
    Measured *measured = memory_new(1, sizeof *measured + e->blocks * sizeof(double), error);
    if (measured) {
        *measured =
            (Measured){ticket, e->kl, e->kl_stderr, e->perplexity, e->base_perplexity, e->blocks};
        for (size_t i = 0; i < e->blocks; i++)
            measured->chain[i] = e->chain[i];
    }
    return measured;
}

/* Only an aside to the figures, so it is left out where memory is short. */
static Json *damage_of(const Study *study, const Evaluation *evaluation, const Plan *plan) {
    Error ignored;
    Json *damage =
        JSON_OBJECT({"kl", json_figure(evaluation->kl)},
                    {"bits_per_weight", json_figure(plan ? plan_size(plan).bits_per_weight : NAN)});
    if (damage &&
        (isnan(evaluation->kl_median) || study_put_damage(study, evaluation, damage, &ignored)))
        return damage;
    json_free(damage);
    return NULL;
}

static bool measure(Study *study, const Task *task, Event *event, Evaluation *evaluation,
                    const Progress *shared, const Progress *alone) {
    size_t layer = event->layer = task->layer;
    Trial trial;
    if (!calibrate_layer(study, layer, shared, &event->error))
        return false;
    if (!study_backward(study, layer, shared, &event->error))
        return false;
    if (!study_prepare_curvature(study, layer, ptq_scheme_needs_gradients(&task->scheme), shared,
                                 &event->error))
        return false;
    if (!study_try(study, layer, &task->scheme, &trial, alone, &event->error))
        return false;
    event->result = trial.result;
    return study_measure(study, layer, &event->result, evaluation, shared, &event->error);
}

typedef struct {
    Worker *worker;
    Study *study;
    bool recalls; /* off once the held-out text has failed; a measurement will say why */
} Scoring;

static void send_score(void *context, size_t layer, size_t choice, const Result *result) {
    (void)choice;
    Scoring *scoring = context;
    Event event = {.kind = EVENT_SCORE, .layer = layer, .result = *result};
    scoring->recalls = scoring->recalls &&
                       study_recall_measured(scoring->study, &event.result, NULL, &event.error);
    mailbox_send(scoring->worker, &event);
}

/* A layer file's layers stand alone, so one that fails need not stop the others. */
static bool sweep_apart(Scoring *scoring, Candidates *candidates, const Progress *progress,
                        Error *error) {
    size_t layers = candidates->model->layer_count;
    Candidates *single = candidates_new(candidates->model, error);
    ProgressPart part = {progress, "sweeping", 0, (double)layers};
    Progress inner = progress_part(&part);
    bool ok = single != NULL;
    for (size_t i = 0; ok && i < layers; i++) {
        if (candidates->layers[i].choices.count == 0)
            continue;
        part.done = (double)i;
        single->layers[i] = candidates->layers[i];
        Event event = {.kind = EVENT_SCORE, .layer = i, .failed = true};
        if (!calibrate_layer(scoring->study, i, &inner, error) ||
            !study_sweep(scoring->study, single, &(SweepObserver){send_score, scoring}, &inner,
                         error)) {
            ok = error->kind != ERROR_CANCELLED;
            event.error = *error;
            if (ok)
                mailbox_send(scoring->worker, &event);
        }
        single->layers[i].choices.count = 0;
    }
    free(single);
    return ok;
}

bool send_scores(Worker *worker, Study *study, Candidates *candidates, const Progress *progress,
                 Error *error) {
    Scoring scoring = {worker, study, model_can_run(candidates->model)};
    return model_can_run(candidates->model)
               ? sweep_focus_first(worker, study, candidates,
                                   &(SweepObserver){send_score, &scoring}, progress, error)
               : sweep_apart(&scoring, candidates, progress, error);
}

static bool export_plan(Study *study, const Task *task, Event *event, const Progress *progress) {
    ExportSummary written;
    bool ok = study_export(study, task->plan, task->format, task->path.text, task->options,
                           &written, progress, &event->error);
    char size[32];
    text_bytes(size, sizeof size, (double)written.bytes);
    text_format(event->line, sizeof event->line, "Wrote %s (%s, %s)", task->path.text,
                task->format->name, size);
    Json *command = ok && task->format == &format_gguf
                        ? outcome_run_command(RUNTIME_LLAMA_CPP, task->path.text)
                        : NULL;
    if (command)
        progress_notice(progress, "To run it: %s", json_as_text(command));
    json_free(command);
    return ok;
}

static bool verify(Study *study, const Task *task, const Progress *progress, Error *error) {
    bool same_model, same_tokens;
    if (!study_plan_origin(study, &task->origin, &same_model, &same_tokens, progress, error))
        return false;
    if (!same_model || !same_tokens)
        progress_notice(progress, "The %s has changed since this entry, so the figures may differ.",
                        same_model ? "calibration text" : "checkpoint");
    return study_check_held_out(study, &task->origin, progress, error);
}

/* On a copy, since the check corrects the scores and an interrupted task starts again. */
static Plan *check_plan(Study *study, const Task *task, const Progress *progress, Error *error) {
    AUTO_FREE Candidates *candidates = candidates_copy(task->candidates, error);
    double gap;
    if (!candidates)
        return NULL;
    Plan *checked = study_checked_plan(study, candidates,
                                       (PlanGoal){.bits = task->bits, .preset = task->preset}, &gap,
                                       progress, error);
    Plan *plan = checked ? plan_copy(checked, error) : NULL;
    plan_free(checked);
    return plan;
}

bool run_task(Worker *worker, Study *study, Task *task, const Progress *shared,
              const Progress *alone) {
    Event event = {.kind = EVENT_SWEPT};
    if (task->kind == TASK_CANCEL_EXPORT) {
        mailbox_send(worker,
                     &(Event){EVENT_EXPORTED, .failed = true, .error.kind = ERROR_CANCELLED});
        return true;
    }
    if (task->plan)
        study_set_plan_effort(study, task->effort);
    if (task->kind == TASK_EXPORT) {
        event.kind = EVENT_EXPORTED;
        event.failed = !export_plan(study, task, &event, shared);
    } else if (task->kind == TASK_VERIFY) {
        if (verify(study, task, alone, &event.error))
            return true;
        event.kind = EVENT_ERROR;
        event.failed = true;
    } else if (task->kind == TASK_CHECK) {
        if (!task->candidates)
            return true;
        event.kind = EVENT_CHECKED;
        event.ticket = task->ticket;
        event.plan = check_plan(study, task, shared, &event.error);
        Evaluation evaluation;
        event.failed = !event.plan;
        if (event.plan && study_score_plan(study, event.plan, &evaluation, NULL, &event.error))
            event.damage = damage_of(study, &evaluation, event.plan);
    } else if (task->kind == TASK_COMPARE) {
        Evaluation evaluation;
        event.kind = EVENT_COMPARED;
        if (study_evaluate_stock(study, task->preset, &evaluation, shared, &event.error))
            event.data.measured = measured_from(&evaluation, task->ticket, &event.error);
        event.failed = !event.data.measured;
    } else if (task->kind == TASK_SWEEP) {
        event.failed = !send_scores(worker, study, task->candidates, shared, &event.error);
    } else {
        bool of_plan = task->kind == TASK_EVALUATE;
        Evaluation evaluation;
        bool ok = of_plan
                      ? study_evaluate(study, task->plan, &evaluation, NULL, shared, &event.error)
                      : measure(study, task, &event, &evaluation, shared, alone);
        event.kind = of_plan ? EVENT_EVALUATED : EVENT_MEASURED;
        event.data.measured = ok ? measured_from(&evaluation, task->ticket, &event.error) : NULL;
        event.failed = !event.data.measured;
        if (!event.failed)
            event.damage = damage_of(study, &evaluation, of_plan ? task->plan : NULL);
    }
    if (event.failed && event.error.kind == ERROR_CANCELLED)
        return false;
    mailbox_send(worker, &event);
    return true;
}
