/* Schemes tried on one layer. */
#include "study/study_private.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "calibrate/curvature.h"
#include "eval/prediction.h"
#include "forward/fold.h"
#include "ptq/format.h"

bool study_is_ready(Study *study, size_t layer) {
    return study->calibration.stream.model &&
           (!model_has_input(study->model, layer) || calibration_has(&study->calibration, layer));
}

bool study_prepare(Study *study, size_t layer, const Progress *progress, Error *error) {
    return study_need_calibration(study, progress, error) &&
           (!model_has_input(study->model, layer) ||
            calibration_prepare(&study->calibration, layer, progress, error));
}

bool study_has_gradients(Study *study, size_t layer) {
    return !model_has_gradient(study->model, layer) ||
           (study->probe.model && sensitivity_has(&study->probe, study->options.seed, layer));
}

bool study_backward(Study *study, size_t layer, const Progress *progress, Error *error) {
    return !model_has_gradient(study->model, layer) ||
           (study_need_calibration(study, progress, error) &&
            sensitivity_prepare(&study->probe, study->options.seed, layer, progress, error));
}

static bool gathers_ahead(const Study *study, size_t layer, unsigned needs) {
    return needs && !study_is_sequential(study) && model_has_curvature(study->model, layer);
}

bool study_has_curvature(Study *study, size_t layer, unsigned needs) {
    return !gathers_ahead(study, layer, needs) ||
           (study->calibration.stream.model && curvature_has(&study->calibration, layer, needs));
}

bool study_prepare_curvature(Study *study, size_t layer, unsigned needs, const Progress *progress,
                             Error *error) {
    return !gathers_ahead(study, layer, needs) ||
           (study_need_calibration(study, progress, error) &&
            curvature_prepare(&study->calibration, layer, needs, progress, error));
}

static void describe_weight_grids(Trial *trial, const PtqResult *result, Outlier largest) {
    bool rounds = ptq_scheme_rounds(&trial->scheme);
    trial->low = rounds ? result->low : NAN;
    trial->high = rounds ? result->high : NAN;
    trial->typical_low = rounds ? result->typical_low : NAN;
    trial->typical_high = rounds ? result->typical_high : NAN;
    trial->clipped = result->clipped;
    trial->flushed = ptq_scheme_has_floats(&trial->scheme) ? result->flushed : NAN;
    trial->first_level = trial->level_step = NAN;
    if (!result->scales)
        return;
    size_t group = trial->scheme.granularity == PTQ_GROUP    ? trial->scheme.group
                   : trial->scheme.granularity == PTQ_SQUARE ? PTQ_FP8_BLOCK
                                                             : 1;
    size_t at = (result->scale_rows > 1 ? largest.row : 0) * result->scale_columns +
                (result->scale_columns > 1 ? largest.column / group : 0);
    trial->level_step = result->scales[at];
    if (ptq_scheme_has_blocks(&trial->scheme))
        trial->first_level = result->offsets ? result->offsets[at] : 0;
    else
        trial->first_level = -result->scales[at] * (float)result->zeros[at];
}

static void describe_input_grids(Trial *trial, const Measurement *m) {
    const PtqActivationGrid *grid = &m->quantized->grid;
    bool rounds = grid->bits > 0;
    trial->input_low = rounds ? grid->low : NAN;
    trial->input_high = rounds ? grid->high : NAN;
    trial->input_typical_low = rounds ? grid->typical_low : NAN;
    trial->input_typical_high = rounds ? grid->typical_high : NAN;
    trial->input_clipped = rounds ? grid->clipped : NAN;
    trial->input_first_level = trial->input_level_step = trial->input_flushed = NAN;
    if (grid->format) {
        bool is_counted = !layer_is_table(m->quantized->layer); /* look-ups run no tokens */
        trial->input_clipped = is_counted ? m->input_losses.clipped : NAN;
        trial->input_flushed = is_counted ? m->input_losses.flushed : NAN;
        trial->input_first_level = 0;
        trial->input_level_step = grid->high / grid->format->element->largest;
        return;
    }
    if (!grid->scales)
        return;
    size_t widest = 0;
    for (size_t c = 1; grid->kind == PTQ_ASCALE_CHANNEL && c < grid->columns; c++)
        widest = grid->scales[c] > grid->scales[widest] ? c : widest;
    trial->input_level_step = grid->scales[widest];
    trial->input_first_level = -grid->scales[widest] * (float)grid->zeros[widest];
}

Result result_of_size(const Layer *layer, const PtqScheme *scheme) {
    Result result = result_empty();
    double bits = layer_bits(layer, scheme);
    text_format(result.layer, sizeof result.layer, "%s", layer->name);
    ptq_scheme_format(scheme, result.scheme);
    result.bits_per_weight = bits / (double)layer->weight->elements;
    result.bytes = ceil(bits / 8);
    return result;
}

bool study_count_routed(Study *study, size_t layer, Result *result, const Progress *progress,
                        Error *error) {
    size_t tokens;
    if (!layer_is_expert(&study->model->layers[layer]))
        return true;
    if (!study_expert_tokens(study, layer, &tokens, progress, error))
        return false;
    result->expert_tokens = (double)tokens;
    return true;
}

static void describe_result(Result *result, const Model *model, const PtqScheme *scheme,
                            const Measurement *m) {
    const QuantizedLayer *quantized = m->quantized;
    result->weight_error = m->weight_error;
    result->output_error = m->output_error;
    result->damping = quantized->result.damping;
    result->factor_seconds = quantized->result.factor_seconds;
    result->solve_seconds = m->seconds;
    if (ptq_scheme_rounds_activations(&quantized->scheme)) {
        result->from_weights = fmin(m->from_weights, m->output_error);
        result->from_activations = m->output_error - result->from_weights;
        text_format(result->arithmetic, sizeof result->arithmetic,
                    quantized->integer ? "integer" : "simulated");
    }
    if (quantized->integer)
        result->headroom_bits = ptq_integer_headroom(quantized->integer);
    if (ptq_scheme_rescales(scheme))
        fold_name(model, fold_find(model, quantized->index), result->fold, sizeof result->fold);
}

bool layer_session_attach_sensitivity(Study *study, LayerSession *session, size_t layer,
                                      const Progress *progress, Error *error) {
    session->sensitivity.is_fitted = study->probe_is_fitted;
    return session->sensitivity.blob.data || !model_has_gradient(study->model, layer) ||
           !study_has_gradients(study, layer) ||
           sensitivity_get(&session->sensitivity, &study->probe, study->options.seed, layer,
                           progress, error);
}

bool layer_session_probe(Study *study, LayerSession *session, size_t layer, const PtqScheme *scheme,
                         bool may_calibrate, Trial *trial, const Progress *progress, Error *error) {
    if (!target_check(study->options.target, study->model, layer, scheme, error) ||
        !layer_session_open(study, session, layer, error))
        return false;
    PreparedLayer *prepared = session->prepared;
    *trial =
        (Trial){.result = result_of_size(prepared->layer, scheme),
                .scheme = *scheme,
                .complete = may_calibrate || prepared->calibration || study_is_ready(study, layer)};
    PtqScheme tried = trial->complete ? *scheme : ptq_scheme_weights_only(scheme);
    if (trial->complete) {
        prepared = layer_session_prepared(study, session, layer, scheme, true, progress, error);
        if (!prepared || !layer_session_attach_sensitivity(study, session, layer, progress, error))
            return false;
    }
    if (trial->complete && !study_count_routed(study, layer, &trial->result, progress, error))
        return false;
    Measurement measurement;
    bool ok = measure_layer(&measurement, prepared, &tried, prediction_wants(&session->sensitivity),
                            progress, error) &&
              predict_kl(&session->sensitivity, prepared, &measurement, &trial->result.predicted_kl,
                         progress, error);
    if (ok) {
        describe_result(&trial->result, study->model, scheme, &measurement);
        describe_weight_grids(trial, &measurement.quantized->result,
                              session->weight_profile->outliers[0]);
        describe_input_grids(trial, &measurement);
        trial->result.kurtosis = session->weights.kurtosis;
        trial->result.outlier_ratio = session->input.outlier_ratio;
    }
    measurement_free(&measurement);
    return ok;
}

bool study_score_weights(Study *study, QuantizedLayer *quantized, const float *head, Result *result,
                         const Progress *progress, Error *error) {
    LayerSession *session = &study->front;
    Measurement m = {.quantized = quantized};
    PreparedLayer *prepared = layer_session_prepared(study, session, quantized->index,
                                                     &quantized->scheme, false, progress, error);
    bool ok = prepared &&
              layer_session_attach_sensitivity(study, session, quantized->index, progress, error);
    ok = ok && measure_weights(&m, prepared, quantized, head, progress, error);
    ok = ok &&
         predict_kl(&session->sensitivity, prepared, &m, &result->predicted_kl, progress, error);
    result->weight_error = m.weight_error;
    result->output_error = m.output_error;
    measurement_free(&m);
    return ok;
}

bool study_probe(Study *study, size_t layer, const PtqScheme *scheme, Trial *trial,
                 const Progress *progress, Error *error) {
    return layer_session_probe(study, &study->front, layer, scheme, false, trial, progress, error);
}

bool study_record(Study *study, Result *result, const Progress *progress, Error *error) {
    return study_open_history(study, progress, error) &&
           record_result(study->store, &study->run, result, error);
}

bool study_try(Study *study, size_t layer, const PtqScheme *scheme, Trial *trial,
               const Progress *progress, Error *error) {
    if (!study_probe(study, layer, scheme, trial, progress, error))
        return false;
    return !trial->complete || (layer_session_state_facts(&study->front, trial, error) &&
                                study_record(study, &trial->result, progress, error));
}
