#include "eval/subject.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "format/tensor.h"
#include "model/embed.h"

/* The share of look-ups that is spread evenly, so that tokens the text lacks are not free. */
#define UNSEEN_SHARE 0.1f

bool layer_check(const Layer *layer, PtqStatus status, Error *error) {
    if (status == PTQ_CANCELLED)
        return error_cancel(error);
    return status == PTQ_OK || error_set(error, "%s: %s", layer->name, ptq_status_text(status));
}

PtqCancel cancel_of(const Progress *progress) {
    return progress ? (PtqCancel){progress->cancelled, progress->context} : (PtqCancel){0};
}

static Subject *new_subject(size_t index, const Layer *layer, Error *error) {
    Subject *subject = memory_new(1, sizeof *subject, error);
    if (subject)
        *subject =
            (Subject){.index = index, .layer = layer, .original = subject, .output_energy = NAN};
    return subject;
}

/* Frees the subject unless it is `filled` and its weights can be prepared. */
static Subject *finish_subject(Subject *subject, bool filled, Error *error) {
    const Layer *layer = subject->layer;
    if (filled && layer_check(layer,
                              ptq_weights_new(&subject->weights, subject->values, layer->rows,
                                              layer->columns, layer_scale_type(layer)),
                              error))
        return subject;
    subject_free(subject);
    return NULL;
}

Subject *subject_open(const Model *model, size_t index, Error *error) {
    const Layer *layer = &model->layers[index];
    Subject *subject = new_subject(index, layer, error);
    if (!subject)
        return NULL;
    bool filled = (subject->values = layer_load(layer, error)) &&
                  (!layer->bias || (subject->bias = tensor_load(layer->bias, false, error)));
    return finish_subject(subject, filled, error);
}

void subject_free(Subject *subject) {
    if (!subject)
        return;
    if (subject->h)
        ptq_hessian_free(subject->hessian);
    input_release(subject->input);
    ptq_weights_free(subject->weights);
    free(subject->values);
    free(subject->bias);
    free(subject->frequencies);
    free(subject->divisors);
    free(subject->h);
    free(subject->outputs);
    free(subject);
}

static float *count_look_ups(const Layer *table, const Windows *windows, Error *error) {
    float *frequencies = memory_new(table->rows, sizeof *frequencies, error);
    size_t tokens = windows_tokens(windows);
    for (size_t t = 0; frequencies && t < tokens; t++)
        frequencies[embed_row(table, windows->ids, windows->length, t)]++;
    for (size_t row = 0; frequencies && row < table->rows; row++)
        frequencies[row] = (1 - UNSEEN_SHARE) * frequencies[row] / (float)tokens +
                           UNSEEN_SHARE / (float)table->rows;
    return frequencies;
}

bool subject_calibrate(Subject *subject, Calibration *calibration, const Progress *progress,
                       Error *error) {
    const Layer *layer = subject->layer;
    if (subject->calibration)
        return true;
    if (layer_is_table(layer) && !subject->frequencies &&
        !(subject->frequencies = count_look_ups(layer, calibration->stream.windows, error)))
        return false;
    if (model_has_input(calibration->stream.model, subject->index)) {
        Input *input = calibration_input(calibration, subject->index, progress, error);
        if (!input ||
            (!input->hessian &&
             !layer_check(layer, ptq_hessian_new(&input->hessian, input->h, input->columns),
                          error))) {
            input_release(input);
            return false;
        }
        subject->input = input;
        subject->hessian = input->hessian;
    }
    subject->calibration = calibration;
    return true;
}

static bool rescale_hessian(Subject *subject, Error *error) {
    size_t n = subject->layer->columns;
    const float *divisors = subject->divisors, *h = subject->input->h;
    subject->hessian = NULL;
    if (!(subject->h = memory_floats(n, n, error)))
        return false;
#pragma omp parallel for
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            subject->h[i * n + j] = h[i * n + j] / (divisors[i] * divisors[j]);
    return layer_check(subject->layer, ptq_hessian_new(&subject->hessian, subject->h, n), error);
}

static bool rescale_weights(Subject *subject, const float *output_divisors, Error *error) {
    const Subject *original = subject->original;
    size_t rows = subject->layer->rows, columns = subject->layer->columns;
    if (!(subject->values = memory_copy_floats(original->values, rows * columns, error)) ||
        (original->bias && !(subject->bias = memory_copy_floats(original->bias, rows, error))))
        return false;
    for (size_t r = 0; r < rows; r++) {
        float *row = subject->values + r * columns;
        for (size_t c = 0; subject->divisors && c < columns; c++)
            row[c] *= subject->divisors[c];
        for (size_t c = 0; output_divisors && c < columns; c++)
            row[c] /= output_divisors[r];
        if (output_divisors && subject->bias)
            subject->bias[r] /= output_divisors[r];
    }
    if (subject->bias)
        floats_round(subject->bias, rows, subject->layer->bias->dtype);
    return true;
}

Subject *subject_rescale(Subject *original, const float *input_divisors,
                         const float *output_divisors, Error *error) {
    Subject *subject = new_subject(original->index, original->layer, error);
    if (!subject)
        return NULL;
    subject->original = original;
    subject->calibration = original->calibration;
    subject->hessian = original->hessian;
    if ((subject->input = original->input))
        subject->input->references++;
    bool filled = (!input_divisors || (subject->divisors = memory_copy_floats(
                                           input_divisors, original->layer->columns, error))) &&
                  rescale_weights(subject, output_divisors, error) &&
                  (!input_divisors || !subject->input || rescale_hessian(subject, error));
    return finish_subject(subject, filled, error);
}

const float *subject_activations(Subject *subject, float **owned, const Progress *progress,
                                 Error *error) {
    *owned = NULL;
    if (!layer_is_table(subject->layer))
        return calibration_activations(subject->calibration, subject->index, subject->input,
                                       progress, error);
    const Windows *windows = subject->calibration->stream.windows;
    size_t tokens = windows_tokens(windows);
    *owned = memory_floats(tokens, subject->layer->columns, error);
    return *owned &&
                   embed_table(subject->layer, windows->ids, tokens, windows->length, *owned, error)
               ? *owned
               : NULL;
}

Linear subject_linear(const Subject *subject) {
    return (Linear){subject->values, subject->bias, subject->layer->rows, subject->layer->columns};
}
