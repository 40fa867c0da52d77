#include "calibrate/labels.h"

#include <gsl/gsl_rng.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "forward/head.h"
#include "forward/loaded_linear.h"
#include "forward/pointwise.h"

enum { BATCH = 512, BAND = 1024 };

/* Turns logits into probabilities, and picks the label at `draw` in [0, 1). */
static size_t sample(float *logits, size_t vocabulary, double draw) {
    softmax_row(logits, vocabulary, 1);
    size_t label = 0;
    while (label + 1 < vocabulary && (draw -= logits[label]) >= 0)
        label++;
    return label;
}

/* `finished` is a copy of the logits, where their slope depends on them; else NULL. */
static void to_gradients(const Architecture *a, float *logits, const float *finished, size_t tokens,
                         gsl_rng *random, double *squares) {
    size_t vocabulary = a->vocabulary, labels[BATCH];
    double draws[BATCH];
    for (size_t t = 0; t < tokens; t++)
        draws[t] = gsl_rng_uniform(random);
#pragma omp parallel for
    for (size_t t = 0; t < tokens; t++)
        labels[t] = sample(logits + t * vocabulary, vocabulary, draws[t]);
#pragma omp parallel for
    for (size_t band = 0; band < vocabulary; band += BAND)
        for (size_t t = 0; t < tokens; t++)
            for (size_t v = band; v < size_min(band + BAND, vocabulary); v++) {
                size_t at = t * vocabulary + v;
                /* Too small to matter, and their products would be subnormal, which is slow. */
                float p = logits[at] < 1e-20f ? 0 : logits[at];
                float slope = finished ? logit_slope(a, finished[at]) : (float)a->logit_scale;
                squares[v] += slope * slope * p * (1 - p);
                logits[at] = slope * (p - (float)(v == labels[t]));
            }
}

bool labels_backward(const Model *model, Precision precision, const float *x, size_t tokens,
                     size_t seed, float *dx, double *squares, const Progress *progress,
                     Error *error) {
    const Layer *layer = &model->layers[model->head_layer];
    const Architecture *a = &model->architecture;
    bool caps = a->logit_cap > 0;
    LoadedLinear head;
    PackedInput input = {0};
    bool is_open = loaded_linear_open(&head, layer->weight, layer->transposed, precision, error);
    float *logits =
        is_open ? memory_floats((caps ? 2 : 1) * (size_t)BATCH, layer->rows, error) : NULL;
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    bool ok = logits && (random || error_set(error, "out of memory"));
    /* GSL takes 0 to mean its default seed. */
    if (ok)
        gsl_rng_set(random, seed + 1);
    for (size_t first = 0; ok && first < tokens; first += BATCH) {
        size_t count = size_min(BATCH, tokens - first);
        ok = progress_step(progress, "sampling labels", first, tokens, error) &&
             loaded_linear_forward(&head, &input, x + first * head.inputs, count, logits, progress,
                                   error);
        if (!ok)
            break;
        finish_logits(a, logits, count);
        size_t size = count * head.outputs;
        to_gradients(a, logits, caps ? memcpy(logits + size, logits, size * sizeof *logits) : NULL,
                     count, random, squares);
        ok = loaded_linear_backward(&head, &input, logits, count, dx + first * head.inputs,
                                    progress, error);
    }
    gsl_rng_free(random);
    free(logits);
    packed_input_release(&input);
    loaded_linear_close(&head);
    return ok;
}
