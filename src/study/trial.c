/* One layer: its profiles, and schemes tried on it. */
#include "study/study_private.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"

bool study_is_ready(Study *study, size_t layer) {
    return study->calibration.stream.model &&
           (!model_has_input(study->model, layer) || calibration_has(&study->calibration, layer));
}

bool study_prepare(Study *study, size_t layer, const Progress *progress, Error *error) {
    return study_need_calibration(study, progress, error) &&
           (!model_has_input(study->model, layer) ||
            calibration_prepare(&study->calibration, layer, progress, error));
}

static Subject *open_subject(Study *study, size_t layer, Error *error) {
    if (!study->subject || study->subject->index != layer) {
        subject_free(study->subject);
        study->subject = subject_open(study->model, layer, error);
    }
    return study->subject;
}

Profile *study_weight_profile(Study *study, size_t layer, const Progress *progress, Error *error) {
    const Subject *subject = open_subject(study, layer, error);
    if (!subject || !progress_poll(progress, error))
        return NULL;
    Profile *profile = profile_new(study->model->layers[layer].columns, error);
    if (profile)
        profile_add(profile, subject->values, study->model->layers[layer].rows, 0);
    return profile;
}

Profile *study_input_profile(Study *study, size_t layer, const Progress *progress, Error *error) {
    Input *input = calibration_input(&study->calibration, layer, progress, error);
    Profile *profile = input ? input_profile(input, error) : NULL;
    input_release(input);
    return profile;
}

const char *study_scheme_problem(const Model *model, size_t layer, const PtqScheme *scheme) {
    const char *problem = ptq_scheme_problem(scheme);
    if (problem || !ptq_scheme_needs_hessian(scheme) || model_has_input(model, layer))
        return problem;
    if (layer_is_table(&model->layers[layer]))
        return "a table that is only looked up has no H for gptq or clip=act; use rtn";
    return "gptq and clip=act need the layer's input (NAME.input in a layer file); use rtn";
}

static double sum(const double *values, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += values[i];
    return total;
}

static double relative(double error, double energy) {
    return error == 0 ? 0 : error / energy;
}

static void describe_trial(Trial *trial, const Subject *subject, const PtqResult *quantized) {
    const Layer *layer = subject->layer;
    Result *result = &trial->result;
    double bits = layer_bits(layer, &trial->scheme);
    text_format(result->layer, sizeof result->layer, "%s", layer->name);
    ptq_scheme_format(&trial->scheme, result->scheme);
    result->bits_per_weight = bits / (double)layer->weight->elements;
    result->bytes = ceil(bits / 8);
    result->weight_error =
        relative(sum(quantized->row_weight_error, layer->rows), quantized->weight_energy);
    if (quantized->row_output_error)
        result->output_error =
            relative(sum(quantized->row_output_error, layer->rows), subject->output_energy);
    result->damping = quantized->damping;
    result->factor_seconds = quantized->factor_seconds;

    bool rounds = quantized->scales != NULL;
    trial->low = rounds ? quantized->low : NAN;
    trial->high = rounds ? quantized->high : NAN;
    trial->typical_low = rounds ? quantized->typical_low : NAN;
    trial->typical_high = rounds ? quantized->typical_high : NAN;
    trial->clipped = quantized->clipped;
}

bool study_try(Study *study, size_t layer, const PtqScheme *scheme, Trial *trial,
               const Progress *progress, Error *error) {
    const char *problem = study_scheme_problem(study->model, layer, scheme);
    if (problem)
        return error_set(error, "%s: %s", study->model->layers[layer].name, problem);
    Subject *subject = open_subject(study, layer, error);
    if (!subject)
        return false;
    *trial = (Trial){.result = result_empty(),
                     .scheme = *scheme,
                     .complete = subject->input || study_is_ready(study, layer)};
    if (trial->complete && !subject_calibrate(subject, &study->calibration, progress, error))
        return false;

    double start = seconds_now();
    PtqResult quantized;
    if (!subject_quantize(subject, scheme, 0, &quantized, progress, error))
        return false;
    trial->result.solve_seconds = seconds_now() - start - quantized.factor_seconds;
    bool ok = !subject->input || subject_measure_output(subject, progress, error);
    if (ok)
        describe_trial(trial, subject, &quantized);
    ptq_result_free(&quantized);
    return ok &&
           (!trial->complete || (study_open_history(study, progress, error) &&
                                 record_result(study->store, &study->run, &trial->result, error)));
}
