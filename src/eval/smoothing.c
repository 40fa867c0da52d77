#include "eval/smoothing.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "format/tensor.h"
#include "forward/fold.h"
#include "forward/pointwise.h"
#include "ptq/activations.h"

/* A channel counts as at least this share of the mean energy, so that a dead one gets a sane
 * factor. */
#define LEAST_ENERGY_SHARE 1e-6

bool smoothing_applies(const Model *model, size_t layer, const PtqScheme *scheme) {
    return scheme->smooth > 0 || (scheme->awq > 0 && fold_find(model, layer).step);
}

/* A size is a channel's peak for `smooth`, and its energy for `awq`. */
static bool find_input_sizes(Calibration *calibration, size_t layer, bool by_peak, float *sizes,
                             const Progress *progress, Error *error) {
    Input *input = calibration_common_input(calibration, layer, progress, error);
    if (!input)
        return false;
    /* An expert's own few tokens may leave a channel all but dead; its H has the others too. */
    bool is_blended = calibration->stream.model->layers[layer].slot == SLOT_EXPERT_DOWN;
    for (size_t c = 0; c < input->columns; c++) {
        float peak = fmaxf(channel_peak(&input->first->channels[c]),
                           channel_peak(&input->rest->channels[c]));
        if (is_blended)
            sizes[c] = by_peak ? fmaxf(peak, sqrtf(input->diagonal[c])) : input->diagonal[c];
        else
            sizes[c] = by_peak ? peak : (float)input->energies[c];
    }
    input_release(input);
    return true;
}

/* Each reader's energies are in units of its own mean square. */
static bool add_weight_sizes(const Layer *layer, bool by_peak, float *sizes, Error *error) {
    size_t columns = layer->columns;
    AUTO_FREE float *values = layer_load(layer, error);
    AUTO_FREE double *energies = memory_new(columns, sizeof *energies, error);
    if (!values || !energies)
        return false;
    for (size_t r = 0; by_peak && r < layer->rows; r++)
        for (size_t c = 0; c < columns; c++) {
            float magnitude = fabsf(values[r * columns + c]);
            sizes[c] = magnitude > sizes[c] ? magnitude : sizes[c];
        }
    if (by_peak)
        return true;
    add_squares(energies, values, layer->rows, columns);
    double total = 0;
    for (size_t c = 0; c < columns; c++)
        total += energies[c];
    for (size_t c = 0; total > 0 && c < columns; c++)
        sizes[c] += (float)(energies[c] / total * (double)(layer->rows * columns));
    return true;
}

/* Of all the input's readers. Where those are a block's experts, each of whom asks, it is cached.
 */
static bool find_weight_sizes(const Calibration *calibration, size_t layer, bool by_peak,
                              float *sizes, const Progress *progress, Error *error) {
    const Model *model = calibration->stream.model;
    const CacheSet *cache_set = &calibration->stream.cache_set;
    size_t first = model->layers[layer].input_id, end = model_readers_end(model, layer);
    size_t bytes = model->layers[layer].columns * sizeof *sizes;
    bool are_many = end > first + 1 && layer_is_expert(&model->layers[end - 1]);
    EntryName name;
    text_format(name.text, sizeof name.text, "weight-%s-%zu", by_peak ? "peaks" : "energies",
                first);
    Blob kept;
    if (are_many && cache_set_get(cache_set, name.text, bytes, &kept)) {
        memcpy(sizes, kept.data, bytes);
        blob_close(&kept);
        return true;
    }
    for (size_t i = first; i < end; i++)
        if (!add_weight_sizes(&model->layers[i], by_peak, sizes, error) ||
            !progress_poll(progress, error))
            return false;
    return !are_many || cache_set_put(cache_set, name.text, sizes, bytes, error);
}

static void share_across_heads(Fold fold, bool by_peak, float *sizes, size_t columns) {
    size_t group = fold.heads_sharing * fold.head_width;
    for (size_t c = 0; c < columns; c++) {
        float *leader = &sizes[c - c % group + c % fold.head_width];
        if (leader != &sizes[c])
            *leader = by_peak ? fmaxf(*leader, sizes[c]) : *leader + sizes[c];
    }
    for (size_t c = 0; c < columns; c++)
        sizes[c] = sizes[c - c % group + c % fold.head_width];
}

static void raise_dead_channels(float *energies, size_t columns) {
    double mean = 0;
    for (size_t c = 0; c < columns; c++)
        mean += (double)energies[c] / (double)columns;
    for (size_t c = 0; c < columns; c++)
        energies[c] = mean > 0 ? (float)fmax(energies[c] / mean, LEAST_ENERGY_SHARE) : 1;
}

/* (rms x / rms W)^α, with a geometric mean of 1 so that the folded values stay in range. */
static void awq_factors(float *inputs, float *weights, size_t columns, double alpha,
                        float *factors) {
    raise_dead_channels(inputs, columns);
    raise_dead_channels(weights, columns);
    double centre = 0;
    for (size_t c = 0; c < columns; c++)
        centre += log((double)inputs[c] / weights[c]) / (double)columns;
    for (size_t c = 0; c < columns; c++)
        factors[c] = (float)exp(alpha / 2 * (log((double)inputs[c] / weights[c]) - centre));
}

/* Moves each factor so that the norm's divided weight is exact in its stored type. A gain of 1 + w
 * needs that most: a small one keeps few digits, and is never rounded to 0. */
static bool snap_to_norm(Fold fold, bool by_peak, float *factors, size_t columns, Error *error) {
    if (!fold.step || fold.layer != NO_LAYER)
        return true;
    const Tensor *weight = fold.step->weight;
    float offset = fold.step->adds_one;
    if (!fold.step->adds_one && (by_peak || weight->dtype == DTYPE_F32))
        return true;
    AUTO_FREE float *values = tensor_load(weight, false, error);
    for (size_t c = 0; values && c < columns; c++) {
        float gain = values[fold_row(fold, c)] + offset, stored = gain / factors[c] - offset;
        floats_round(&stored, 1, weight->dtype);
        float snapped = gain / (stored + offset);
        factors[c] = isnormal(snapped) ? snapped : fold.step->adds_one ? 1 : factors[c];
    }
    return values != NULL;
}

float *smoothing_divisors(Calibration *calibration, size_t layer, const PtqScheme *scheme,
                          const Progress *progress, Error *error) {
    const Model *model = calibration->stream.model;
    size_t columns = model->layers[layer].columns;
    bool by_peak = scheme->smooth > 0;
    AUTO_FREE float *inputs = memory_new(2 * columns, sizeof *inputs, error);
    if (!inputs || !find_input_sizes(calibration, layer, by_peak, inputs, progress, error))
        return NULL;
    float *weights = inputs + columns;
    if (!find_weight_sizes(calibration, layer, by_peak, weights, progress, error))
        return NULL;
    Fold fold = fold_find(model, layer);
    share_across_heads(fold, by_peak, inputs, columns);
    share_across_heads(fold, by_peak, weights, columns);
    float *divisors = memory_floats(columns, 1, error);
    if (divisors && by_peak)
        ptq_smoothing(inputs, weights, columns, scheme->smooth, divisors);
    else if (divisors)
        awq_factors(inputs, weights, columns, scheme->awq, divisors);
    if (!divisors || snap_to_norm(fold, by_peak, divisors, columns, error))
        return divisors;
    free(divisors);
    return NULL;
}

PreparedLayer *smoothing_rescale(PreparedLayer *original, const PtqScheme *scheme,
                                 PreparedLayer **rescaled, PtqScheme *rescaling,
                                 const Progress *progress, Error *error) {
    if (!smoothing_applies(original->model, original->index, scheme))
        return original;
    if (*rescaled && ptq_schemes_rescale_alike(rescaling, scheme))
        return *rescaled;
    prepared_layer_free(*rescaled);
    *rescaled = NULL;
    AUTO_FREE float *divisors =
        smoothing_divisors(original->calibration, original->index, scheme, progress, error);
    *rescaled = divisors ? prepared_layer_rescale(original, divisors, NULL, error) : NULL;
    *rescaling = *scheme;
    return *rescaled;
}
