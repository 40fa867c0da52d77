/* A plan's calibration and its rounded layers, put into the cache ahead of their use. */
#include "study/planning.h"

#include "calibrate/matrices.h"
#include "eval/rounded.h"
#include "study/study_private.h"

bool study_take_turn(Study *study, CacheLock *lock, const Progress *progress, Error *error) {
    return !study->calibration.economy.is_lean ||
           cache_set_lock(&study->calibration.stream.cache_set, lock,
                          "waiting for another job on this calibration", progress, error);
}

bool study_round_ahead(Study *study, const PtqScheme *schemes, size_t count,
                       const Progress *progress, Error *error) {
    Calibration *calibration = &study->calibration;
    if (!calibration->economy.is_lean || !calibration->economy.keeps_rounded || count == 0)
        return true;
    size_t blocks = study->model->architecture.blocks;
    ProgressPart part = {progress, "rounding", 0, (double)blocks};
    Progress inner = progress_part(&part);
    CacheLock turn = CACHE_NO_LOCK;
    bool ok = study_take_turn(study, &turn, progress, error);
    for (size_t stage = blocks; ok && stage-- > 0; part.done++)
        ok = progress_step(&inner, part.stage, 0, 0, error) &&
             stage_round_ahead(calibration, schemes, count, stage, &inner, error);
    ok = ok && matrices_keep_only(&calibration->stream, blocks, error);
    cache_unlock(&turn);
    return ok;
}

bool study_calibrate_plan(Study *study, const Plan *plan, const Progress *progress, Error *error) {
    size_t layers = study->options.sequential ? 0 : plan->model->layer_count;
    for (size_t i = 0; i < layers; i++)
        if (plan->model->layers[i].role == ROLE_BLOCK &&
            ptq_scheme_needs_inputs(&plan->schemes[i]) && !study_prepare(study, i, progress, error))
            return false;
    ProgressPart part = {progress, ACTIVITY_CALIBRATING, 0, (double)layers};
    Progress inner = progress_part(&part);
    if (study->calibration.economy.is_lean)
        return study_round_ahead(study, plan->schemes, 1, &inner, error);
    for (size_t i = layers; i-- > 0; part.done++) {
        unsigned needs = ptq_scheme_needs_gradients(&plan->schemes[i]);
        if (needs && !study_prepare_curvature(study, i, needs, &inner, error))
            return false;
    }
    return true;
}

/* For the tables too, whose H the last stage gives. */
static bool calibrate_for_all(Study *study, const Plan *plan, const Progress *progress,
                              Error *error) {
    CacheLock turn;
    if (!study_need_calibration(study, progress, error) ||
        !cache_set_lock(&study->calibration.stream.cache_set, &turn,
                        "waiting for another shard's calibration", progress, error))
        return false;
    bool ok = study_calibrate_plan(study, plan, progress, error);
    for (size_t i = 0; ok && i < plan->model->layer_count; i++)
        ok =
            !ptq_scheme_needs_inputs(&plan->schemes[i]) || study_prepare(study, i, progress, error);
    cache_unlock(&turn);
    return ok;
}

/* Blocks are dealt in turn, and then the tables and the head. */
static bool falls_to(Shard shard, const Model *model, size_t index) {
    const Layer *layer = &model->layers[index];
    size_t piece = layer->role == ROLE_BLOCK
                       ? layer->stage
                       : model->architecture.blocks + (index == model->head_layer);
    return piece % shard.count + 1 == shard.number;
}

static bool round_table(Calibration *calibration, const Plan *plan, size_t layer,
                        const Progress *progress, Error *error) {
    QuantizedLayer *table =
        changed_table(calibration, layer, &plan->schemes[layer], 0, progress, error);
    quantized_layer_free(table);
    return table != NULL;
}

bool study_round_shard(Study *study, const Plan *plan, size_t *count, const Progress *progress,
                       Error *error) {
    const Model *model = plan->model;
    Calibration *calibration = &study->calibration;
    ProgressPart part = {progress, "rounding", 0, (double)model->layer_count};
    Progress inner = progress_part(&part);
    bool ok = calibrate_for_all(study, plan, progress, error);
    *count = 0;
    for (size_t i = 0, done = NO_STAGE; ok && i < model->layer_count; i++, part.done++) {
        const Layer *layer = &model->layers[i];
        if (!falls_to(study->options.shard, model, i) ||
            !rounded_is_kept(calibration, i, &plan->schemes[i]))
            continue;
        ++*count;
        if (layer_is_table(layer)) {
            ok = round_table(calibration, plan, i, &inner, error);
        } else if (layer->stage != done) {
            done = layer->stage;
            ok = stage_round_ahead(calibration, plan->schemes, 1, done, &inner, error);
        }
    }
    return ok;
}
