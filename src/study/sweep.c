#include "study/sweep.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "calibrate/curvature.h"
#include "store/recall.h"
#include "store/rows.h"
#include "study/evaluation.h"
#include "study/stand_ins.h"
#include "study/study_private.h"

typedef struct {
    Study *study;
    Candidates *candidates;
    const SweepObserver *observer;
    bool recalls;
    bool *pending;      /* [layers, SCHEME_LIST_LIMIT]; at first, all that falls to this shard */
    bool *is_sampled;   /* by stage; NULL in a model without experts */
    StandIn *stand_ins; /* [stages, experts] */
    SampleSession samples;
    ProgressPart count;
    Progress inner; /* shows that count, whatever runs inside */
} Sweep;

static void announce(Sweep *sweep, size_t layer, size_t choice, Result *result) {
    result->measured_kl = NAN;
    sweep->candidates->layers[layer].kl[choice] = result->predicted_kl;
    if (result->expert_tokens == 0 && layer_is_expert(&sweep->study->model->layers[layer]))
        study_mark_unreached(sweep->study, layer);
    if (sweep->observer)
        sweep->observer->result(sweep->observer->context, layer, choice, result);
}

static bool has_pending(const Sweep *sweep, size_t layer) {
    for (size_t choice = 0; choice < SCHEME_LIST_LIMIT; choice++)
        if (sweep->pending[layer * SCHEME_LIST_LIMIT + choice])
            return true;
    return false;
}

static ResultNeeds needs_of(const Sweep *sweep, size_t layer) {
    return (ResultNeeds){model_has_gradient(sweep->study->model, layer),
                         study_samples_layer(sweep->study, sweep->candidates, layer)};
}

/* Only an observer needs more of a result than `predictions` has. */
static bool recall_choice(Sweep *sweep, size_t layer, size_t choice, const Json *predictions,
                          Error *error) {
    Study *study = sweep->study;
    char scheme[PTQ_SCHEME_TEXT];
    ResultKey key = {
        study->identity, study->model->layers[layer].name,
        ptq_scheme_format(&sweep->candidates->layers[layer].choices.schemes[choice], scheme)};
    for (size_t i = 0; i < json_item_count(predictions); i++) {
        const Json *row = json_item(predictions, i);
        if (strcmp(json_member_text(row, "scheme", ""), scheme) != 0)
            continue;
        Result result = {.id = json_member_integer(row, "id"),
                         .predicted_kl = json_as_number(json_member(row, "predicted_kl")),
                         .expert_tokens = json_as_number(json_member(row, "expert_tokens"))};
        if (sweep->observer &&
            !recall_result(study->store, &key, needs_of(sweep, layer), &result, error))
            return false;
        if (result.id)
            announce(sweep, layer, choice, &result);
        sweep->pending[layer * SCHEME_LIST_LIMIT + choice] = !result.id;
    }
    return true;
}

static bool recall_layer(Sweep *sweep, size_t layer, Error *error) {
    Study *study = sweep->study;
    const SchemeList *choices = &sweep->candidates->layers[layer].choices;
    const bool *pending = &sweep->pending[layer * SCHEME_LIST_LIMIT];
    for (size_t choice = 0; choice < choices->count; choice++)
        if (!target_check(study->options.target, study->model, layer, &choices->schemes[choice],
                          error))
            return false;
    if (!sweep->recalls || !has_pending(sweep, layer))
        return true;
    Json *predictions =
        recall_predictions(study->store, study->identity, study->model->layers[layer].name,
                           needs_of(sweep, layer), error);
    bool ok = predictions != NULL;
    for (size_t choice = 0; ok && choice < choices->count; choice++) {
        ok = !pending[choice] || recall_choice(sweep, layer, choice, predictions, error);
        sweep->count.total += pending[choice];
    }
    json_free(predictions);
    return ok;
}

static bool trace_gradients(const Sweep *sweep, size_t layer, const Progress *progress,
                            Error *error) {
    Study *study = sweep->study;
    unsigned needs = candidates_gradient_needs(sweep->candidates, layer);
    /* A sample has no use for G, which a lean economy would not keep for the rounding. */
    if (study->calibration.economy.is_lean && study_samples_layer(study, sweep->candidates, layer))
        needs &= PTQ_NEEDS_FISHER;
    return study_backward(study, layer, progress, error) &&
           study_prepare_curvature(study, layer, needs, progress, error);
}

/* One layer is in memory at a time. */
static bool find_result(Sweep *sweep, size_t layer, const PtqScheme *scheme, Result *result,
                        Error *error) {
    Study *study = sweep->study;
    if (study_samples_layer(study, sweep->candidates, layer)) {
        if (study->back.prepared)
            layer_session_close(&study->back);
        return sample_session_score(study, &sweep->samples, layer, scheme, result, &sweep->inner,
                                    error);
    }
    sample_session_close(&sweep->samples);
    Trial trial;
    if (!layer_session_probe(study, &study->back, layer, scheme, true, &trial, &sweep->inner,
                             error) ||
        !layer_session_state_facts(&study->back, &trial, error))
        return false;
    *result = trial.result;
    return true;
}

static bool score(Sweep *sweep, size_t layer, size_t choice, Error *error) {
    Study *study = sweep->study;
    if (!sweep->pending[layer * SCHEME_LIST_LIMIT + choice])
        return true;
    const PtqScheme *scheme = &sweep->candidates->layers[layer].choices.schemes[choice];
    const Progress *of_passes = sweep->count.done > 0 ? &sweep->inner : sweep->count.whole;
    if (sweep->samples.prepared && sweep->samples.prepared->index != layer)
        sample_session_close(&sweep->samples);
    if (!progress_step(&sweep->inner, "sweeping", 0, 0, error) ||
        !trace_gradients(sweep, layer, of_passes, error))
        return false;
    Result result;
    if (!find_result(sweep, layer, scheme, &result, error) ||
        !record_result(study->store, &study->sweep_run, &result, error))
        return false;
    sweep->count.done++;
    announce(sweep, layer, choice, &result);
    return true;
}

/* A layer at a time, to share its factor; in sequence, a scheme at a time, to share its blocks. */
static bool score_pending(Sweep *sweep, Error *error) {
    const Study *study = sweep->study;
    size_t layers = study->model->layer_count;
    bool by_scheme = study->options.sequential;
    for (size_t i = 0; i < layers * SCHEME_LIST_LIMIT; i++) {
        size_t layer = model_work_order(
            study->model, layers - 1 - (by_scheme ? i % layers : i / SCHEME_LIST_LIMIT));
        if (!score(sweep, layer, by_scheme ? i / layers : i % SCHEME_LIST_LIMIT, error))
            return false;
    }
    return true;
}

/* One forward pass gathers the inputs and leaves the states that `fisher` and `coupled` need. A
 * tied table is listed first and reads the last stage, so it waits. */
static bool calibrate_pending(Sweep *sweep, Error *error) {
    Study *study = sweep->study;
    for (size_t layer = 0; !study->options.sequential && layer < study->model->layer_count; layer++)
        if (has_pending(sweep, layer) && study->model->layers[layer].role == ROLE_BLOCK &&
            !study_prepare(study, layer, sweep->count.whole, error))
            return false;
    return true;
}

/* What `fisher` and `coupled` take from the original model, and the cache lacks. */
static unsigned lacking_curvature(const Sweep *sweep, size_t layer) {
    const Study *study = sweep->study;
    unsigned needs = candidates_gradient_needs(sweep->candidates, layer);
    if (!needs || !model_has_curvature(study->model, layer))
        return 0;
    if (study_is_sequential(study))
        needs = curvature_needs_of_original(needs);
    return curvature_has(&study->calibration, layer, needs) ? 0 : needs;
}

static bool share_gradients(const Sweep *sweep, size_t layer, Error *error) {
    Study *study = sweep->study;
    const Progress *progress = sweep->count.whole;
    unsigned needs = lacking_curvature(sweep, layer);
    return study_backward(study, layer, progress, error) &&
           (!needs || curvature_prepare(&study->calibration, layer, needs, progress, error));
}

static bool lacks_shared_work(const Sweep *sweep) {
    Study *study = sweep->study;
    for (size_t layer = 0; layer < study->model->layer_count; layer++)
        if (has_pending(sweep, layer) &&
            !(study_has_gradients(study, layer) && !lacking_curvature(sweep, layer) &&
              (study->options.sequential || study_is_ready(study, layer))))
            return true;
    return false;
}

/* For the whole candidate set, or each shard would run the model again for layers of its own. */
static bool do_shared_work(const Sweep *sweep, Error *error) {
    Study *study = sweep->study;
    const LayerCandidates *entries = sweep->candidates->layers;
    const Progress *progress = sweep->count.whole;
    size_t layers = study->model->layer_count;
    bool calibrates = !study->options.sequential, ok = true;
    for (size_t i = 0; ok && calibrates && i < layers; i++)
        if (entries[i].choices.count && study->model->layers[i].role == ROLE_BLOCK)
            ok = study_prepare(study, i, progress, error);
    for (size_t i = layers; ok && i-- > 0;)
        if (entries[i].choices.count)
            ok = share_gradients(sweep, i, error) &&
                 (!calibrates || study_prepare(study, i, progress, error));
    return ok;
}

/* The first shard to come does it, and the others find it in the cache when their turn comes. */
static bool share_calibration(const Sweep *sweep, Error *error) {
    if (sweep->study->options.shard.count < 2 || !lacks_shared_work(sweep))
        return true;
    CacheLock lock;
    if (!cache_set_lock(&sweep->study->calibration.stream.cache_set, &lock,
                        "waiting for another shard's calibration", sweep->count.whole, error))
        return false;
    bool ok = do_shared_work(sweep, error);
    cache_unlock(&lock);
    return ok;
}

static bool find_pending(Sweep *sweep, const Progress *progress, Error *error) {
    const Study *study = sweep->study;
    sweep->pending =
        shard_choices(sweep->candidates, study->options.shard, study->options.sequential, error);
    bool ok = sweep->pending != NULL;
    for (size_t layer = 0; ok && layer < study->model->layer_count; layer++)
        ok = recall_layer(sweep, layer, error) && progress_poll(progress, error);
    return ok;
}

static bool experts_are_pending(const Sweep *sweep, size_t stage) {
    const Model *model = sweep->study->model;
    size_t first = model_expert_layer(model, stage, 0, EXPERT_GATE);
    for (size_t i = 0; i < EXPERT_PARTS * model->architecture.experts.count; i++)
        if (has_pending(sweep, first + i))
            return true;
    return false;
}

static void leave_to_stand_ins(Sweep *sweep, size_t stage, const StandIn *stand_ins) {
    const Model *model = sweep->study->model;
    size_t first = model_expert_layer(model, stage, 0, EXPERT_GATE);
    for (size_t i = first; i < first + EXPERT_PARTS * model->architecture.experts.count; i++) {
        size_t expert = model->layers[i].expert;
        bool *pending = &sweep->pending[i * SCHEME_LIST_LIMIT];
        for (size_t choice = 0; stand_ins[expert].expert != expert && choice < SCHEME_LIST_LIMIT;
             choice++) {
            sweep->count.total -= pending[choice];
            pending[choice] = false;
        }
    }
}

static bool count_tokens(Study *study, size_t stage, size_t *tokens, const Progress *progress,
                         Error *error) {
    for (size_t expert = 0; expert < study->model->architecture.experts.count; expert++) {
        size_t layer = model_expert_layer(study->model, stage, expert, EXPERT_GATE);
        if (!study_expert_tokens(study, layer, &tokens[expert], progress, error))
            return false;
        if (tokens[expert] == 0)
            study_mark_unreached(study, layer);
    }
    return true;
}

/* A block that the history has in full is not sampled. Unless the routing may be asked for, the
 * sample has only the right size. */
static bool sample_experts(Sweep *sweep, bool asks_routing, const Progress *progress,
                           Error *error) {
    Study *study = sweep->study;
    size_t stages = study->model->stage_count, experts = study->model->architecture.experts.count;
    if (!stages || !experts)
        return true;
    sweep->is_sampled = memory_new(stages, sizeof *sweep->is_sampled, error);
    sweep->stand_ins = memory_new(stages, experts * sizeof *sweep->stand_ins, error);
    AUTO_FREE size_t *tokens = memory_new(experts, sizeof *tokens, error);
    if (!sweep->is_sampled || !sweep->stand_ins || !tokens)
        return false;
    for (size_t stage = 0; stage < stages; stage++) {
        if (!stand_ins_suffice(sweep->candidates, stage) || !experts_are_pending(sweep, stage))
            continue;
        StandIn *stand_ins = &sweep->stand_ins[stage * experts];
        if (asks_routing && !count_tokens(study, stage, tokens, progress, error))
            return false;
        if (!stand_ins_choose(tokens, experts, stand_ins, error))
            return false;
        leave_to_stand_ins(sweep, stage, stand_ins);
        sweep->is_sampled[stage] = true;
    }
    return true;
}

static void extend_samples(const Sweep *sweep, const Progress *progress) {
    const Model *model = sweep->study->model;
    size_t experts = model->architecture.experts.count, blocks = 0;
    for (size_t stage = 0; sweep->is_sampled && stage < model->stage_count; stage++)
        if (sweep->is_sampled[stage]) {
            stand_ins_apply(sweep->candidates, stage, &sweep->stand_ins[stage * experts]);
            blocks++;
        }
    if (blocks)
        progress_notice(progress,
                        "a stack of experts takes one scheme, so its KL is estimated from %zu of "
                        "its %zu experts, by their tokens; sweep scores them all",
                        stand_ins_count(experts), experts);
}

bool *study_sweep_pending(Study *study, const Candidates *candidates, bool recalls,
                          const Progress *progress, Error *error) {
    Sweep sweep = {.study = study,
                   .candidates = candidates_copy(candidates, error),
                   .recalls = recalls && store_exists(study->options.database)};
    bool ok = sweep.candidates &&
              (!sweep.recalls ||
               study_describe_run(study, "sweep", &study->sweep_run, progress, error)) &&
              find_pending(&sweep, progress, error);
    ok = ok && sample_experts(&sweep, false, progress, error);
    free(sweep.is_sampled);
    free(sweep.stand_ins);
    free(sweep.candidates);
    if (ok)
        return sweep.pending;
    free(sweep.pending);
    return NULL;
}

bool study_sweep(Study *study, Candidates *candidates, const SweepObserver *observer,
                 const Progress *progress, Error *error) {
    Sweep sweep = {.study = study,
                   .candidates = candidates,
                   .recalls = true,
                   .observer = observer,
                   .count = {progress, "sweeping", 0, 0}};
    sweep.inner = progress_part(&sweep.count);
    bool ok = study_describe_run(study, "sweep", &study->sweep_run, progress, error) &&
              recall_run(study->store, &study->sweep_run, error);
    ok = ok && find_pending(&sweep, progress, error);
    ok = ok && share_calibration(&sweep, error);
    ok = ok && calibrate_pending(&sweep, error);
    ok = ok && sample_experts(&sweep, true, progress, error);
    CacheLock turn = CACHE_NO_LOCK;
    ok = ok && study_take_turn(study, &turn, progress, error);
    ok = ok && score_pending(&sweep, error);
    cache_unlock(&turn);
    if (ok) {
        stream_thin(&study->calibration.stream);
        extend_samples(&sweep, progress);
        study_note_unreached(study, progress);
    }
    sample_session_close(&sweep.samples);
    layer_session_close(&study->back);
    free(sweep.is_sampled);
    free(sweep.stand_ins);
    free(sweep.pending);
    return ok;
}

/* `tokens` is 0 where the history has none. */
static bool recall_measured(Study *study, const Result *result, Evaluation *evaluation,
                            const Progress *progress, Error *error) {
    if (!study_need_held_out(study, progress, error) || !study_open_history(study, progress, error))
        return false;
    ResultKey key = {study->identity, result->layer, result->scheme};
    Json *rows = recall_measurement(study->store, &key, study->held_out_text.windows.hash, error);
    evaluation_from_row(json_item(rows, 0), evaluation);
    json_free(rows);
    return rows != NULL;
}

bool study_recall_measured(Study *study, Result *result, const Progress *progress, Error *error) {
    Evaluation evaluation;
    bool ok = recall_measured(study, result, &evaluation, progress, error);
    if (ok && evaluation.tokens)
        result->measured_kl = evaluation.kl;
    return ok;
}

static bool measure_alone(Study *study, size_t layer, const Result *result, Evaluation *evaluation,
                          const Progress *progress, Error *error) {
    PtqScheme scheme;
    if (!scheme_parse(&scheme, result->scheme, error))
        return false;
    Plan *plan = plan_new(study->model, false, error);
    if (!plan)
        return false;
    plan_set(plan, layer, &scheme);
    Quantizer *quantizer = layer_session_quantizer(study, &study->back, &scheme, error);
    EvaluationRequest request = {&study->held_out, quantizer, plan->schemes,
                                 .base_logits = &study->base_logits};
    bool ok = quantizer && evaluate(&request, evaluation, progress, error);
    plan_free(plan);
    return ok;
}

bool study_measure(Study *study, size_t layer, Result *result, Evaluation *evaluation,
                   const Progress *progress, Error *error) {
    if (!recall_measured(study, result, evaluation, progress, error))
        return false;
    if (!evaluation->tokens && !measure_alone(study, layer, result, evaluation, progress, error))
        return false;
    const Text *text = &study->held_out_text;
    Json *row = evaluation_to_row(evaluation, true, text->files, &text->windows);
    bool ok = record_measurement(study->store, result->id, row, error);
    json_free(row);
    if (ok)
        result->measured_kl = evaluation->kl;
    return ok;
}
