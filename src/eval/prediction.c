#include "eval/prediction.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "forward/pointwise.h"
#include "stats/token_sample.h"

unsigned prediction_wants(const Sensitivity *sensitivity) {
    return sensitivity->sampled_inputs ? PTQ_WANT_VALUES : 0;
}

void prediction_row_gains(const Sensitivity *s, const Layer *layer, float *gains) {
    if (s->outputs)
        add_scaled_row(s->outputs, 1, layer->rows, gains);
    for (size_t t = 0; s->sampled_inputs && t < SAMPLED_TOKENS; t++) {
        const float *x = s->sampled_inputs + t * layer->columns;
        add_scaled_row(s->sampled_weights + t * layer->rows, dot_row(x, x, layer->columns),
                       layer->rows, gains);
    }
}

static bool find_exact_outputs(Sensitivity *s, const PreparedLayer *prepared,
                               const Progress *progress, Error *error) {
    if (s->sampled_outputs)
        return true;
    float *exact = memory_floats(SAMPLED_TOKENS, prepared->layer->rows, error);
    if (exact && linear_forward(prepared_layer_linear(prepared->original), s->sampled_inputs,
                                SAMPLED_TOKENS, exact, progress, error))
        s->sampled_outputs = exact;
    else
        free(exact);
    return s->sampled_outputs != NULL;
}

/* Adds the terms of the sample's first `tokens`. */
static bool add_sampled_tokens(Sensitivity *s, const PreparedLayer *prepared,
                               const Substitute *quantized, size_t tokens, double *kl,
                               const Progress *progress, Error *error) {
    size_t count = tokens * prepared->layer->rows;
    float *y = memory_floats(count, 1, error);
    bool ok = y && find_exact_outputs(s, prepared, progress, error) &&
              quantized->forward(quantized, s->sampled_inputs, tokens, y, progress, error);
    for (size_t i = 0; ok && i < count; i++) {
        double change = y[i] - s->sampled_outputs[i];
        *kl += 0.5 * s->sampled_weights[i] * change * change;
    }
    free(y);
    return ok;
}

bool predict_first_token_share(Sensitivity *s, const PreparedLayer *prepared,
                               const Substitute *quantized, double *share, const Progress *progress,
                               Error *error) {
    double first = 0, all = 0;
    *share = NAN;
    if (!s->sampled_inputs)
        return true;
    if (!add_sampled_tokens(s, prepared, quantized, SAMPLED_FIRST_TOKENS, &first, progress,
                            error) ||
        !add_sampled_tokens(s, prepared, quantized, SAMPLED_TOKENS, &all, progress, error))
        return false;
    if (all > 0)
        *share = fmin(first / all, 1);
    return true;
}

/* GPTQ fits n numbers a row to T tokens, so on other tokens its error is larger by about
 * (T + n) / (T − n), as for any least-squares fit. The activations' part is not fitted. */
double prediction_optimism(const Sensitivity *sensitivity, const PreparedLayer *prepared,
                           const PtqScheme *scheme, double of_weights) {
    if (!sensitivity->is_fitted || !ptq_scheme_needs_factor(scheme))
        return 1;
    double n = (double)prepared->layer->columns;
    double tokens = fmax((double)prepared_layer_tokens(prepared), 2 * n);
    return 1 + 2 * n / (tokens - n) * fmin(of_weights, 1);
}

bool predict_kl(Sensitivity *s, const PreparedLayer *prepared, const Measurement *m, double *kl,
                const Progress *progress, Error *error) {
    *kl = s->blob.data ? 0 : NAN;
    for (size_t r = 0; s->outputs && r < prepared->layer->rows; r++)
        *kl += 0.5 * s->outputs[r] * m->output_errors[r];
    for (size_t c = 0; s->look_ups && c < prepared->layer->columns; c++)
        *kl += 0.5 * s->look_ups[c] * m->channel_errors[c];
    if (!s->sampled_inputs)
        return true;
    if (!add_sampled_tokens(s, prepared, &m->quantized->substitute, SAMPLED_TOKENS, kl, progress,
                            error))
        return false;
    *kl *= prediction_optimism(s, prepared, &m->quantized->scheme,
                               m->output_error > 0 ? m->from_weights / m->output_error : 0);
    return true;
}
