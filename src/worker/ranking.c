/* Provisional figures, ahead of a sweep that will take long. */
#include <math.h>

#include "base/memory.h"
#include "inspect/provisional.h"
#include "study/sweep.h"
#include "worker/rounds.h"
#include "worker/scheduler.h"
#include "worker/task_runner.h"

static void send_figure(void *context, size_t layer, double kl, size_t tokens) {
    Scheduler *scheduler = context;
    RankedLayer *ranked = &scheduler->ranked[layer];
    Provisional *mean = &ranked->mean;
    mean->tokens += tokens;
    mean->kl += (kl - mean->kl) * (double)tokens / (double)mean->tokens;
    ranked->rounds++;
    if (!isnan(mean->kl))
        mailbox_send(scheduler->worker,
                     &(Event){EVENT_PROVISIONAL, .layer = layer, .provisional = *mean});
}

/* Sends the results that the history has, and leaves in `wanted` the schemes of the others. */
static bool recall_finals(Scheduler *scheduler, const Candidates *shown, PtqScheme *wanted,
                          Error *error) {
    AUTO_FREE bool *pending =
        study_sweep_pending(scheduler->study, shown, true, &scheduler->background, error);
    AUTO_FREE Candidates *recorded = pending ? candidates_copy(shown, error) : NULL;
    if (!recorded)
        return false;
    for (size_t i = 0; i < shown->model->layer_count; i++) {
        bool is_pending = pending[i * SCHEME_LIST_LIMIT];
        wanted[i] = is_pending ? shown->layers[i].choices.schemes[0] : scheme_keep();
        if (is_pending)
            recorded->layers[i].choices.count = 0;
    }
    return send_scores(scheduler->worker, scheduler->study, recorded, &scheduler->background,
                       error);
}

/* Of those wanted, the layers that have not had this round: an interrupted one is not repeated for
 * those that it reached. False if there are none. */
static bool choose_layers(Scheduler *scheduler, const PtqScheme *wanted, size_t round,
                          PtqScheme *chosen) {
    bool any = false;
    for (size_t i = 0; i < study_model(scheduler->study)->layer_count; i++) {
        RankedLayer *ranked = &scheduler->ranked[i];
        bool is_wanted = wanted[i].method != PTQ_KEEP;
        if (is_wanted && !(ranked->rounds && ptq_scheme_equal(&ranked->mean.scheme, &wanted[i])))
            *ranked = (RankedLayer){.mean.scheme = wanted[i]};
        bool is_due = is_wanted && ranked->rounds == round && !isnan(ranked->mean.kl);
        chosen[i] = is_due ? wanted[i] : scheme_keep();
        any |= is_due;
    }
    return any;
}

static bool rank(Scheduler *scheduler, const Task *task, Error *error) {
    size_t layers = study_model(scheduler->study)->layer_count, rounds;
    if (!rounds_before_sweep(scheduler->study, task->candidates, &rounds, &scheduler->background,
                             error))
        return false;
    if (rounds == 0)
        return true;
    if (!scheduler->ranked)
        scheduler->ranked = memory_new(layers, sizeof *scheduler->ranked, error);
    AUTO_FREE PtqScheme *wanted = memory_new(layers, 2 * sizeof *wanted, error);
    if (!scheduler->ranked || !wanted || !recall_finals(scheduler, task->shown, wanted, error))
        return false;
    PtqScheme *chosen = wanted + layers;
    for (size_t round = 0; round < rounds; round++)
        if (choose_layers(scheduler, wanted, round, chosen) &&
            !study_provisional_round(scheduler->study, chosen, round,
                                     &(ProvisionalObserver){send_figure, scheduler},
                                     &scheduler->background, error))
            return false;
    return true;
}

bool ranking_run(Scheduler *scheduler, const Task *task) {
    const Model *model = study_model(scheduler->study);
    Error error;
    return !task->shown || !model_can_run(model) || !model_has_head(model) ||
           rank(scheduler, task, &error) || error.kind != ERROR_CANCELLED;
}
