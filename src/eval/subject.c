#include "eval/subject.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "format/tensor.h"

static bool check(const Subject *subject, PtqStatus status, Error *error) {
    if (status == PTQ_CANCELLED)
        return error_cancel(error);
    return status == PTQ_OK ||
           error_set(error, "%s: %s", subject->layer->name, ptq_status_text(status));
}

static PtqCancel cancel_of(const Progress *progress) {
    return progress ? (PtqCancel){progress->cancelled, progress->context} : (PtqCancel){0};
}

PtqScaleType layer_scale_type(const Layer *layer) {
    return layer->weight->dtype == DTYPE_BF16 ? PTQ_SCALE_BF16 : PTQ_SCALE_F16;
}

double layer_bits(const Layer *layer, const PtqScheme *scheme) {
    return ptq_scheme_bits(scheme, layer->rows, layer->columns, tensor_bits(layer->weight));
}

Subject *subject_open(const Model *model, size_t index, Error *error) {
    Subject *subject = memory_new(1, sizeof *subject, error);
    if (!subject)
        return NULL;
    const Layer *layer = &model->layers[index];
    *subject = (Subject){.index = index, .layer = layer, .output_energy = NAN};
    if ((subject->values = layer_load(layer, error)) &&
        (!layer->bias || (subject->bias = tensor_load(layer->bias, false, error))) &&
        check(subject,
              ptq_weights_new(&subject->weights, subject->values, layer->rows, layer->columns,
                              layer_scale_type(layer)),
              error))
        return subject;
    subject_free(subject);
    return NULL;
}

void subject_free(Subject *subject) {
    if (!subject)
        return;
    input_release(subject->input);
    ptq_weights_free(subject->weights);
    free(subject->values);
    free(subject->bias);
    free(subject);
}

bool subject_calibrate(Subject *subject, Calibration *calibration, const Progress *progress,
                       Error *error) {
    if (subject->input || !model_has_input(calibration->stream.model, subject->index))
        return true;
    Input *input = calibration_input(calibration, subject->index, progress, error);
    if (!input)
        return false;
    if (!input->hessian &&
        !check(subject, ptq_hessian_new(&input->hessian, input->h, input->columns), error)) {
        input_release(input);
        return false;
    }
    subject->input = input;
    return true;
}

bool subject_quantize(Subject *subject, const PtqScheme *scheme, unsigned want, PtqResult *result,
                      const Progress *progress, Error *error) {
    PtqHessian *hessian = subject->input ? subject->input->hessian : NULL;
    return check(subject,
                 ptq_quantize(subject->weights, hessian, scheme, want, cancel_of(progress), result),
                 error);
}

bool subject_measure_output(Subject *subject, const Progress *progress, Error *error) {
    if (!isnan(subject->output_energy))
        return true;
    size_t rows = subject->layer->rows;
    double *energy = memory_new(rows, sizeof *energy, error);
    bool ok = energy && check(subject,
                              ptq_output_energy(subject->weights, subject->input->hessian,
                                                cancel_of(progress), energy),
                              error);
    if (ok)
        subject->output_energy = gsl_stats_mean(energy, 1, rows) * (double)rows;
    free(energy);
    return ok;
}
