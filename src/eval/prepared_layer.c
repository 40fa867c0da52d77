#include "eval/prepared_layer.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "calibrate/curvature.h"
#include "format/tensor.h"
#include "forward/embed.h"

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

static PreparedLayer *new_prepared(const Model *model, size_t index, Error *error) {
    PreparedLayer *prepared = memory_new(1, sizeof *prepared, error);
    if (prepared)
        *prepared = (PreparedLayer){.model = model,
                                    .index = index,
                                    .layer = &model->layers[index],
                                    .original = prepared,
                                    .output_energy = NAN};
    return prepared;
}

/* Frees the prepared layer unless it is `filled` and its weights can be prepared. */
static PreparedLayer *finish_prepared(PreparedLayer *prepared, bool filled, Error *error) {
    const Layer *layer = prepared->layer;
    PtqScaleType scale_type = layer_scale_type(prepared->model, layer);
    if (filled && layer_check(layer,
                              ptq_weights_new(&prepared->weights, prepared->values, layer->rows,
                                              layer->columns, scale_type),
                              error))
        return prepared;
    prepared_layer_free(prepared);
    return NULL;
}

PreparedLayer *prepared_layer_open(const Model *model, size_t index, Error *error) {
    const Layer *layer = &model->layers[index];
    PreparedLayer *prepared = new_prepared(model, index, error);
    if (!prepared)
        return NULL;
    bool filled = (prepared->values = layer_load(layer, error)) &&
                  (!layer->bias || (prepared->bias = tensor_load(layer->bias, false, error)));
    return finish_prepared(prepared, filled, error);
}

void prepared_layer_free(PreparedLayer *prepared) {
    if (!prepared)
        return;
    if (prepared->h)
        ptq_hessian_free(prepared->hessian);
    ptq_hessian_free(prepared->diagonal);
    input_release(prepared->input);
    ptq_weights_free(prepared->weights);
    free(prepared->values);
    free(prepared->bias);
    free(prepared->frequencies);
    free(prepared->divisors);
    free(prepared->output_divisors);
    free(prepared->h);
    ptq_hessian_free(prepared->fisher);
    ptq_coupling_free(prepared->coupling);
    blob_close(&prepared->fisher_entry);
    free(prepared->fisher_values);
    free(prepared->outputs);
    free(prepared);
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

bool prepared_layer_calibrate(PreparedLayer *prepared, Calibration *calibration,
                              const Progress *progress, Error *error) {
    const Layer *layer = prepared->layer;
    if (prepared->calibration)
        return true;
    if (layer_is_table(layer) && !prepared->frequencies &&
        !(prepared->frequencies = count_look_ups(layer, calibration->stream.windows, error)))
        return false;
    if (model_has_input(calibration->stream.model, prepared->index) &&
        !(prepared->input = calibration_input(calibration, prepared->index, progress, error)))
        return false;
    prepared->calibration = calibration;
    return true;
}

/* The H of x / divisors. */
static float *divide_hessian(const float *h, const float *divisors, size_t n, Error *error) {
    float *divided = memory_floats(ptq_lower_count(n), 1, error);
    if (!divided)
        return NULL;
#pragma omp parallel for schedule(dynamic, 64)
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0, row = ptq_lower_count(i); j <= i; j++)
            divided[row + j] = h[row + j] / (divisors[i] * divisors[j]);
    return divided;
}

bool prepared_layer_add_hessian(PreparedLayer *prepared, const Progress *progress, Error *error) {
    Input *input = prepared->input;
    size_t n = prepared->layer->columns;
    if (!input || prepared->hessian)
        return true;
    if (!input_add_hessian(prepared->calibration, prepared->index, input, progress, error))
        return false;
    if (!prepared->divisors) {
        PtqStatus status =
            input->hessian ? PTQ_OK : ptq_hessian_of_lower(&input->hessian, input->h, n);
        prepared->hessian = input->hessian;
        return layer_check(prepared->layer, status, error);
    }
    if (!prepared->h && !(prepared->h = divide_hessian(input->h, prepared->divisors, n, error)))
        return false;
    return layer_check(prepared->layer, ptq_hessian_of_lower(&prepared->hessian, prepared->h, n),
                       error);
}

static bool add_diagonal(PreparedLayer *prepared, Error *error) {
    size_t n = prepared->layer->columns;
    if (!prepared->input || prepared->diagonal)
        return true;
    AUTO_FREE float *diagonal = memory_copy_floats(prepared->input->diagonal, n, error);
    for (size_t c = 0; diagonal && prepared->divisors && c < n; c++)
        diagonal[c] /= prepared->divisors[c] * prepared->divisors[c];
    return diagonal &&
           layer_check(prepared->layer, ptq_hessian_of_diagonal(&prepared->diagonal, diagonal, n),
                       error);
}

static bool check_curvature(const Layer *layer, PtqStatus status, const char *word,
                            const Progress *progress, Error *error) {
    const char *cause = status == PTQ_HESSIAN_ZERO         ? "its gradient is zero"
                        : status == PTQ_HESSIAN_NOT_FINITE ? "its gradient is not finite"
                        : status == PTQ_NOT_FACTORABLE ? "its gradients' matrix cannot be factored"
                                                       : NULL;
    if (cause)
        progress_notice(progress, "%s: %s, so it is rounded without %s", layer->name, cause, word);
    return cause || layer_check(layer, status, error);
}

static bool add_fisher(PreparedLayer *prepared, const Progress *progress, Error *error) {
    size_t n = prepared->layer->columns;
    Blob *entry = &prepared->fisher_entry;
    if (!entry->data && !curvature_get(prepared->calibration, prepared->index, PTQ_NEEDS_FISHER,
                                       entry, progress, error))
        return false;
    if (prepared->divisors && !prepared->fisher_values) {
        prepared->fisher_values = divide_hessian(entry->data, prepared->divisors, n, error);
        if (!prepared->fisher_values)
            return false;
    }
    PtqStatus status = ptq_hessian_of_lower(
        &prepared->fisher, prepared->divisors ? prepared->fisher_values : entry->data, n);
    return check_curvature(prepared->layer, status, "fisher", progress, error);
}

static bool add_coupling(PreparedLayer *prepared, const Progress *progress, Error *error) {
    Blob g;
    if (!curvature_get(prepared->calibration, prepared->index, PTQ_NEEDS_COUPLING, &g, progress,
                       error))
        return false;
    PtqStatus status =
        ptq_coupling_new(&prepared->coupling, g.data, prepared->layer->rows, cancel_of(progress));
    blob_close(&g);
    return check_curvature(prepared->layer, status, "coupled", progress, error);
}

bool prepared_layer_add_curvature(PreparedLayer *prepared, const PtqScheme *scheme,
                                  const Progress *progress, Error *error) {
    PreparedLayer *original = prepared->original;
    unsigned needs = prepared->calibration ? ptq_scheme_needs_gradients(scheme) : 0;
    bool fisher = needs & PTQ_NEEDS_FISHER & ~prepared->sought,
         coupling = needs & PTQ_NEEDS_COUPLING & ~original->sought;
    if ((fisher || coupling) &&
        !curvature_prepare(prepared->calibration, prepared->index, needs, progress, error))
        return false;
    if (fisher && !add_fisher(prepared, progress, error))
        return false;
    prepared->sought |= needs & PTQ_NEEDS_FISHER;
    if (coupling && !add_coupling(original, progress, error))
        return false;
    original->sought |= needs & PTQ_NEEDS_COUPLING;
    return true;
}

bool prepared_layer_share_peak(PreparedLayer *prepared, const PtqScheme *scheme,
                               Rescaling rescaling, Error *error) {
    if (prepared->shares_peak || !ptq_scheme_shares_peak(scheme))
        return true;
    rescaling.columns = prepared->divisors;
    prepared->shares_peak =
        fused_peak(prepared->model, prepared->index, rescaling, &prepared->peak, error);
    if (prepared->shares_peak)
        ptq_weights_share_peak(prepared->weights, prepared->peak);
    return prepared->shares_peak;
}

bool prepared_layer_add_steering(PreparedLayer *prepared, const PtqScheme *scheme,
                                 const Progress *progress, Error *error) {
    if (!prepared_layer_add_curvature(prepared, scheme, progress, error))
        return false;
    if (prepared->hessian ||
        (prepared->fisher && ptq_scheme_needs_gradients(scheme) & PTQ_NEEDS_FISHER))
        return true;
    return ptq_scheme_needs_factor(scheme) ? prepared_layer_add_hessian(prepared, progress, error)
                                           : add_diagonal(prepared, error);
}

PtqProblem prepared_layer_problem(const PreparedLayer *prepared) {
    return (PtqProblem){
        prepared->weights, prepared->hessian ? prepared->hessian : prepared->diagonal,
        prepared->fisher, prepared->original->coupling, .row_divisors = prepared->output_divisors};
}

static bool rescale_weights(PreparedLayer *prepared, const float *output_divisors, Error *error) {
    const PreparedLayer *original = prepared->original;
    size_t rows = prepared->layer->rows, columns = prepared->layer->columns;
    if (original->bias && !(prepared->bias = memory_copy_floats(original->bias, rows, error)))
        return false;
#pragma omp parallel for
    for (size_t r = 0; r < rows; r++) {
        float *row = prepared->values + r * columns;
        for (size_t c = 0; prepared->divisors && c < columns; c++)
            row[c] *= prepared->divisors[c];
        for (size_t c = 0; output_divisors && c < columns; c++)
            row[c] /= output_divisors[r];
        if (output_divisors && prepared->bias)
            prepared->bias[r] /= output_divisors[r];
    }
    if (prepared->bias)
        floats_round(prepared->bias, rows, prepared->layer->bias->dtype);
    return true;
}

/* Takes `values`, which are the original's, and fails on NULL. */
static PreparedLayer *rescale(PreparedLayer *original, float *values, const float *input_divisors,
                              const float *output_divisors, Error *error) {
    PreparedLayer *prepared = values ? new_prepared(original->model, original->index, error) : NULL;
    if (!prepared) {
        free(values);
        return NULL;
    }
    prepared->values = values;
    prepared->original = original;
    prepared->calibration = original->calibration;
    if ((prepared->input = original->input))
        prepared->input->references++;
    prepared->divisors =
        input_divisors ? memory_copy_floats(input_divisors, original->layer->columns, error) : NULL;
    prepared->output_divisors =
        output_divisors ? memory_copy_floats(output_divisors, original->layer->rows, error) : NULL;
    bool filled =
        (prepared->divisors || !input_divisors) && (prepared->output_divisors || !output_divisors);
    filled = filled && rescale_weights(prepared, output_divisors, error);
    return finish_prepared(prepared, filled, error);
}

PreparedLayer *prepared_layer_rescale(PreparedLayer *original, const float *input_divisors,
                                      const float *output_divisors, Error *error) {
    float *values = memory_copy_floats(original->values, original->layer->weight->elements, error);
    return rescale(original, values, input_divisors, output_divisors, error);
}

PreparedLayer *prepared_layer_rescale_in_place(PreparedLayer *original, const float *input_divisors,
                                               const float *output_divisors, Error *error) {
    float *values = original->values;
    ptq_weights_free(original->weights);
    original->weights = NULL;
    original->values = NULL;
    return rescale(original, values, input_divisors, output_divisors, error);
}

const float *prepared_layer_activations(PreparedLayer *prepared, float **owned,
                                        const Progress *progress, Error *error) {
    *owned = NULL;
    if (!layer_is_table(prepared->layer))
        return calibration_activations(prepared->calibration, prepared->index, prepared->input,
                                       progress, error);
    const Windows *windows = prepared->calibration->stream.windows;
    size_t tokens = windows_tokens(windows);
    *owned = memory_floats(tokens, prepared->layer->columns, error);
    return *owned && embed_table(prepared->layer, windows->ids, tokens, windows->length, *owned,
                                 error)
               ? *owned
               : NULL;
}

size_t prepared_layer_tokens(const PreparedLayer *prepared) {
    return prepared->input ? input_tokens(prepared->input)
                           : windows_tokens(prepared->calibration->stream.windows);
}

Linear prepared_layer_linear(const PreparedLayer *prepared) {
    return (Linear){prepared->values, prepared->bias, prepared->layer->rows,
                    prepared->layer->columns};
}
