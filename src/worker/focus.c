#include "worker/focus.h"

#include "base/memory.h"
#include "worker/mailbox.h"

typedef struct {
    Worker *worker;
    const Candidates *candidates;
    const SweepObserver *observer;
    const Progress *progress;
    bool *served; /* by layer */
    bool turns;   /* the sweep is to stop for a new focus */
} Turns;

static bool awaits(const Turns *t, LayerSpan focus) {
    for (size_t i = focus.first; i < focus.end; i++)
        if (t->candidates->layers[i].choices.count && !t->served[i])
            return true;
    return false;
}

/* Just after a result, stopping loses no work. */
static void pass_on(void *context, size_t layer, size_t choice, const Result *result) {
    Turns *t = context;
    t->observer->result(t->observer->context, layer, choice, result);
    t->served[layer] = true;
    t->turns = awaits(t, mailbox_focus(t->worker));
}

static bool report(void *context, const char *stage, double done, double total) {
    const Turns *t = context;
    Error ignored;
    return !t->turns && progress_step(t->progress, stage, done, total, &ignored);
}

static bool is_cancelled(void *context) {
    const Progress *progress = ((const Turns *)context)->progress;
    return progress->cancelled && progress->cancelled(progress->context);
}

static void notice(void *context, const char *line) {
    progress_notice(((const Turns *)context)->progress, "%s", line);
}

/* Any failure but a cancellation is left for the whole sweep to meet, in its own order. */
static bool serve(const Turns *t, Study *study, LayerSpan focus, Error *error) {
    AUTO_FREE Candidates *part = candidates_new(t->candidates->model, error);
    if (!part)
        return false;
    part->target = t->candidates->target;
    for (size_t i = focus.first; i < focus.end; i++) {
        part->layers[i] = t->candidates->layers[i];
        t->served[i] = true;
    }
    return study_sweep(study, part, t->observer, t->progress, error) ||
           error->kind != ERROR_CANCELLED;
}

bool sweep_focus_first(Worker *worker, Study *study, Candidates *candidates,
                       const SweepObserver *observer, const Progress *progress, Error *error) {
    AUTO_FREE bool *served = memory_new(candidates->model->layer_count, sizeof *served, error);
    Turns t = {worker, candidates, observer, progress, .served = served};
    Progress watched = {report, is_cancelled, notice, .context = &t};
    while (served) {
        for (LayerSpan focus; awaits(&t, focus = mailbox_focus(worker));)
            if (!serve(&t, study, focus, error))
                return false;
        t.turns = false;
        if (study_sweep(study, candidates, &(SweepObserver){pass_on, &t}, &watched, error))
            return true;
        if (!t.turns || error->kind != ERROR_CANCELLED)
            break;
    }
    return false;
}
