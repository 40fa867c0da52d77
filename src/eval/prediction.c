#include "eval/prediction.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "eval/token_sample.h"

unsigned prediction_wants(const Sensitivity *sensitivity) {
    return sensitivity->sampled_inputs ? PTQ_WANT_VALUES : 0;
}

static bool find_exact_outputs(Sensitivity *s, const Subject *subject, const Progress *progress,
                               Error *error) {
    if (s->sampled_outputs)
        return true;
    float *exact = memory_floats(SAMPLED_TOKENS, subject->layer->rows, error);
    if (exact && linear_forward(subject_linear(subject->original), s->sampled_inputs,
                                SAMPLED_TOKENS, exact, progress, error))
        s->sampled_outputs = exact;
    else
        free(exact);
    return s->sampled_outputs != NULL;
}

static bool add_sampled_tokens(Sensitivity *s, const Subject *subject, const Substitute *quantized,
                               double *kl, const Progress *progress, Error *error) {
    size_t count = SAMPLED_TOKENS * subject->layer->rows;
    float *y = memory_floats(count, 1, error);
    bool ok = y && find_exact_outputs(s, subject, progress, error) &&
              quantized->forward(quantized, s->sampled_inputs, SAMPLED_TOKENS, y, progress, error);
    for (size_t i = 0; ok && i < count; i++) {
        double change = y[i] - s->sampled_outputs[i];
        *kl += 0.5 * s->sampled_weights[i] * change * change;
    }
    free(y);
    return ok;
}

/* GPTQ fits n numbers a row to T tokens, so on other tokens its error is larger by about
 * (T + n) / (T − n), as for any least-squares fit. The activations' part is not fitted. */
double prediction_optimism(const Subject *subject, const PtqScheme *scheme, double of_weights) {
    if (scheme->method != PTQ_GPTQ)
        return 1;
    double n = (double)subject->layer->columns;
    double tokens = fmax((double)calibration_tokens(subject->calibration, subject->index), 2 * n);
    return 1 + 2 * n / (tokens - n) * fmin(of_weights, 1);
}

bool predict_kl(Sensitivity *s, const Subject *subject, const Measurement *m, double *kl,
                const Progress *progress, Error *error) {
    *kl = s->blob.data ? 0 : NAN;
    for (size_t r = 0; s->outputs && r < subject->layer->rows; r++)
        *kl += 0.5 * s->outputs[r] * m->output_errors[r];
    for (size_t c = 0; s->look_ups && c < subject->layer->columns; c++)
        *kl += 0.5 * s->look_ups[c] * m->channel_errors[c];
    if (!s->sampled_inputs)
        return true;
    if (!add_sampled_tokens(s, subject, &m->quantized->substitute, kl, progress, error))
        return false;
    *kl *= prediction_optimism(subject, &m->quantized->scheme,
                               m->output_error > 0 ? m->from_weights / m->output_error : 0);
    return true;
}
