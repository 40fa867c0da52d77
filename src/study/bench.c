/* The layer on a bench: loaded, calibrated and smoothed once for many trials. */
#include "study/study_private.h"

#include <stdlib.h>

#include "eval/smoothing.h"

static void drop_layer(Bench *bench) {
    subject_free(bench->smoothed);
    subject_free(bench->subject);
    free(bench->weight_profile);
    sensitivity_close(&bench->sensitivity);
    *bench = (Bench){.sequence = bench->sequence};
}

void bench_close(Bench *bench) {
    drop_layer(bench);
    quantizer_free(bench->sequence);
    bench->sequence = NULL;
}

bool bench_open(Study *study, Bench *bench, size_t index, Error *error) {
    if (bench->subject && bench->subject->index == index)
        return true;
    drop_layer(bench);
    const Layer *layer = &study->model->layers[index];
    if ((bench->subject = subject_open(study->model, index, error)) &&
        (bench->weight_profile = profile_new(layer->columns, error))) {
        profile_add(bench->weight_profile, bench->subject->values, layer->rows, 0);
        if (profile_summarize(bench->weight_profile, &bench->weights, error)) {
            bench->input = bench->weights;
            return true;
        }
    }
    drop_layer(bench);
    return false;
}

Quantizer *bench_quantizer(Study *study, Bench *bench, const PtqScheme *scheme, Error *error) {
    const Model *model = study->model;
    bool sequential = study->options.sequential;
    if (bench->sequence && (!sequential || ptq_scheme_equal(bench->sequence->schemes, scheme)))
        return bench->sequence;
    /* Its subject may be calibrated on the quantizer that goes. */
    if (bench->sequence)
        bench_close(bench);
    Plan *uniform = plan_new(model, false, error);
    for (size_t i = 0; uniform && i < model->layer_count; i++)
        uniform->schemes[i] = *scheme;
    if (uniform)
        bench->sequence = quantizer_new(&study->calibration, uniform->schemes, sequential, error);
    plan_free(uniform);
    return bench->sequence;
}

static bool calibrate(Study *study, Bench *bench, size_t layer, Calibration *calibration,
                      const Progress *progress, Error *error) {
    if (bench->subject && bench->subject->index == layer && bench->subject->calibration) {
        if (bench->subject->calibration == calibration)
            return true;
        drop_layer(bench);
    }
    if (!bench_open(study, bench, layer, error) ||
        !subject_calibrate(bench->subject, calibration, progress, error))
        return false;
    if (!bench->subject->input)
        return true;
    Profile *input = input_profile(bench->subject->input, error);
    bool ok = input && profile_summarize(input, &bench->input, error);
    free(input);
    return ok;
}

Subject *bench_subject(Study *study, Bench *bench, size_t layer, const PtqScheme *scheme,
                       double alpha, const Progress *progress, Error *error) {
    if (!study_need_calibration(study, progress, error))
        return NULL;
    Calibration *calibration = &study->calibration;
    if (scheme && study->options.sequential && !layer_is_table(&study->model->layers[layer])) {
        const Quantizer *quantizer = bench_quantizer(study, bench, scheme, error);
        if (!quantizer)
            return NULL;
        calibration = quantizer->blocks;
    }
    if (!calibrate(study, bench, layer, calibration, progress, error))
        return NULL;
    if (alpha == 0)
        return bench->subject;
    if (!bench->smoothed || bench->alpha != alpha) {
        subject_free(bench->smoothed);
        float *divisors = smoothing_divisors(calibration, layer, alpha, progress, error);
        bench->smoothed = divisors ? subject_rescale(bench->subject, divisors, NULL, error) : NULL;
        bench->alpha = alpha;
        free(divisors);
    }
    return bench->smoothed;
}
