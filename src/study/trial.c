/* Schemes tried on one layer. */
#include "study/study_private.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "eval/smoothing.h"
#include "model/fold.h"
#include "study/inspect.h"

bool study_is_ready(Study *study, size_t layer) {
    return study->calibration.stream.model &&
           (!model_has_input(study->model, layer) || calibration_has(&study->calibration, layer));
}

bool study_prepare(Study *study, size_t layer, const Progress *progress, Error *error) {
    return study_need_calibration(study, progress, error) &&
           (!model_has_input(study->model, layer) ||
            calibration_prepare(&study->calibration, layer, progress, error));
}

void study_drop_subject(Study *study) {
    subject_free(study->smoothed);
    subject_free(study->subject);
    free(study->weight_profile);
    study->smoothed = study->subject = NULL;
    study->weight_profile = NULL;
}

Subject *study_open_subject(Study *study, size_t layer, Error *error) {
    if (!study->subject || study->subject->index != layer) {
        study_drop_subject(study);
        study->subject = subject_open(study->model, layer, error);
    }
    return study->subject;
}

Subject *study_calibrated_subject(Study *study, size_t layer, double alpha,
                                  const Progress *progress, Error *error) {
    Subject *subject = study_open_subject(study, layer, error);
    if (!subject || !study_need_calibration(study, progress, error) ||
        !subject_calibrate(subject, &study->calibration, progress, error))
        return NULL;
    if (alpha == 0)
        return subject;
    if (!study->smoothed || study->alpha != alpha) {
        subject_free(study->smoothed);
        float *divisors = smoothing_divisors(&study->calibration, layer, alpha, progress, error);
        study->smoothed = divisors ? subject_rescale(subject, divisors, NULL, error) : NULL;
        study->alpha = alpha;
        free(divisors);
    }
    return study->smoothed;
}

const char *study_scheme_problem(const Model *model, size_t layer, const PtqScheme *scheme) {
    const char *problem = ptq_scheme_problem(scheme);
    bool has_input = model_has_input(model, layer);
    if (problem)
        return problem;
    if (!layer_is_table(&model->layers[layer]))
        return has_input || !scheme_needs_calibration(scheme)
                   ? NULL
                   : "without its input (NAME.input in a layer file), a layer takes only rtn and "
                     "no clip=act, smoothing or activation words";
    if (scheme->smooth > 0)
        return "smoothing would change the vectors that a table looks up";
    if (scheme->integer_bias)
        return "a table has no sums for bias=int32";
    if (!has_input && ptq_scheme_needs_hessian(scheme))
        return "a table that is only looked up has no H for gptq or clip=act; use rtn";
    return NULL;
}

PtqScheme study_fit_scheme(const Model *model, size_t layer, const PtqScheme *scheme) {
    PtqScheme fitted = *scheme;
    if (layer_is_table(&model->layers[layer])) {
        fitted.smooth = 0;
        fitted.integer_bias = false;
    }
    if (!model_has_input(model, layer) && fitted.method == PTQ_GPTQ)
        fitted.method = PTQ_RTN;
    if (!model_has_input(model, layer) && fitted.clip.mode == PTQ_CLIP_ACT)
        fitted.clip.mode = PTQ_CLIP_MSE;
    return fitted;
}

static void describe_weight_grids(Trial *trial, const PtqResult *result, Outlier largest) {
    bool rounds = result->scales != NULL;
    trial->low = rounds ? result->low : NAN;
    trial->high = rounds ? result->high : NAN;
    trial->typical_low = rounds ? result->typical_low : NAN;
    trial->typical_high = rounds ? result->typical_high : NAN;
    trial->clipped = result->clipped;
    trial->first_level = trial->level_step = NAN;
    if (!rounds)
        return;
    size_t group = trial->scheme.granularity == PTQ_GROUP ? trial->scheme.group : 1;
    size_t at = (result->scale_rows > 1 ? largest.row : 0) * result->scale_columns +
                (result->scale_columns > 1 ? largest.column / group : 0);
    trial->level_step = result->scales[at];
    trial->first_level = -result->scales[at] * (float)result->zeros[at];
}

static void describe_input_grids(Trial *trial, const PtqActivationGrid *grid) {
    bool rounds = grid->bits > 0;
    trial->input_low = rounds ? grid->low : NAN;
    trial->input_high = rounds ? grid->high : NAN;
    trial->input_typical_low = rounds ? grid->typical_low : NAN;
    trial->input_typical_high = rounds ? grid->typical_high : NAN;
    trial->input_clipped = rounds ? grid->clipped : NAN;
    trial->input_first_level = trial->input_level_step = NAN;
    if (!grid->scales)
        return;
    size_t widest = 0;
    for (size_t c = 1; grid->kind == PTQ_ASCALE_CHANNEL && c < grid->columns; c++)
        widest = grid->scales[c] > grid->scales[widest] ? c : widest;
    trial->input_level_step = grid->scales[widest];
    trial->input_first_level = -grid->scales[widest] * (float)grid->zeros[widest];
}

static void describe_result(Result *result, const Model *model, const PtqScheme *scheme,
                            const Measurement *m) {
    const QuantizedLayer *quantized = m->quantized;
    const Layer *layer = quantized->layer;
    double bits = layer_bits(layer, scheme);
    text_format(result->layer, sizeof result->layer, "%s", layer->name);
    ptq_scheme_format(scheme, result->scheme);
    result->bits_per_weight = bits / (double)layer->weight->elements;
    result->bytes = ceil(bits / 8);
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
    if (scheme->smooth > 0)
        fold_name(fold_find(model, quantized->index), result->fold, sizeof result->fold);
}

/* What can be tried of a scheme before calibration. */
static PtqScheme weights_alone(const PtqScheme *scheme) {
    PtqScheme plain = ptq_scheme_default();
    plain.method = scheme->method;
    plain.bits = scheme->bits;
    plain.granularity = scheme->granularity;
    plain.group = scheme->group;
    plain.symmetric = scheme->symmetric;
    plain.clip = scheme->clip;
    plain.prune = scheme->prune;
    return plain;
}

bool study_probe(Study *study, size_t layer, const PtqScheme *scheme, Trial *trial,
                 const Progress *progress, Error *error) {
    const char *problem = study_scheme_problem(study->model, layer, scheme);
    if (problem)
        return error_set(error, "%s: %s", study->model->layers[layer].name, problem);
    const Profile *weights = study_kept_weight_profile(study, layer, error);
    if (!weights)
        return false;
    Subject *subject = study->subject;
    *trial = (Trial){.result = result_empty(),
                     .scheme = *scheme,
                     .complete = subject->calibration || study_is_ready(study, layer)};
    PtqScheme tried = trial->complete ? *scheme : weights_alone(scheme);
    if (trial->complete &&
        !(subject = study_calibrated_subject(study, layer, scheme->smooth, progress, error)))
        return false;
    Measurement measurement;
    bool ok = measure_layer(&measurement, subject, &tried, 0, progress, error);
    if (ok) {
        describe_result(&trial->result, study->model, scheme, &measurement);
        describe_weight_grids(trial, &measurement.quantized->result, weights->outliers[0]);
        describe_input_grids(trial, &measurement.quantized->grid);
    }
    measurement_free(&measurement);
    return ok;
}

bool study_record(Study *study, Result *result, const Progress *progress, Error *error) {
    return study_open_history(study, progress, error) &&
           record_result(study->store, &study->run, result, error);
}

bool study_try(Study *study, size_t layer, const PtqScheme *scheme, Trial *trial,
               const Progress *progress, Error *error) {
    return study_probe(study, layer, scheme, trial, progress, error) &&
           (!trial->complete || (study_state_facts(study, trial, error) &&
                                 study_record(study, &trial->result, progress, error)));
}
