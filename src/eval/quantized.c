#include "eval/quantized.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "eval/rounded.h"

static bool forward(const Substitute *self, const float *x, size_t tokens, float *y,
                    const Progress *progress, Error *error) {
    const QuantizedLayer *quantized = (const QuantizedLayer *)self;
    const Layer *layer = quantized->layer;
    if (quantized->integer)
        return layer_check(layer,
                           ptq_integer_forward(quantized->integer, x, tokens, quantized->divisors,
                                               y, cancel_of(progress)),
                           error) &&
               progress_poll(progress, error);

    Linear linear = {quantized->result.values, quantized->bias, layer->rows, layer->columns};
    /* A tied table's activation words act on its look-ups, not on the head's input. */
    bool rounds = ptq_scheme_rounds_activations(&quantized->scheme) && !layer_is_table(layer);
    if (!rounds && !quantized->divisors)
        return linear_forward(linear, x, tokens, y, progress, error);
    float *changed = memory_floats(tokens, layer->columns, error);
    if (!changed)
        return false;
    if (rounds)
        ptq_activation_round(&quantized->grid, x, tokens, quantized->divisors, changed);
    else
        for (size_t t = 0; t < tokens; t++)
            for (size_t c = 0; c < layer->columns; c++)
                changed[t * layer->columns + c] =
                    x[t * layer->columns + c] / quantized->divisors[c];
    bool ok = linear_forward(linear, changed, tokens, y, progress, error);
    free(changed);
    return ok;
}

void quantized_look_up(const QuantizedLayer *table, size_t row, float *out) {
    size_t width = table->layer->columns;
    const float *vector = table->result.values + row * width;
    if (ptq_scheme_rounds_activations(&table->scheme))
        ptq_activation_round(&table->grid, vector, 1, NULL, out);
    else
        memcpy(out, vector, width * sizeof *out);
}

/* Two rows: each channel's least and greatest value, and at least `spread` times its rms. */
static float *channel_ranges(const Input *input, float spread, Error *error) {
    float *ranges = memory_floats(2, input->columns, error);
    for (size_t c = 0; ranges && c < input->columns; c++) {
        const Channel *first = &input->first->channels[c], *rest = &input->rest->channels[c];
        ranges[c] = fminf(first->low, rest->low);
        ranges[input->columns + c] = fmaxf(first->high, rest->high);
        if (spread > 0)
            ranges[c] = fminf(ranges[c], -spread * sqrtf(input->diagonal[c]));
    }
    return ranges;
}

bool quantized_input_grid(PtqActivationGrid *grid, PreparedLayer *prepared, const PtqScheme *scheme,
                          const Progress *progress, Error *error) {
    const Layer *layer = prepared->layer;
    float *owned = NULL;
    const float *x;
    size_t rows;
    if (scheme->activation_clip.mode == PTQ_CLIP_NONE && !layer_is_table(layer)) {
        /* An expert's own tokens may be few or none. Its H has the others too, and a wider range
         * costs a float format nothing. */
        bool widens = scheme->activation_format && layer_is_expert(layer);
        x = owned = channel_ranges(prepared->input, widens ? 8 : 0, error);
        rows = 2;
    } else {
        x = prepared_layer_activations(prepared, &owned, progress, error);
        rows = prepared_layer_tokens(prepared);
    }
    PtqScaleType scale_type = layer_scale_type(prepared->model, layer);
    bool ok =
        x && layer_check(layer,
                         ptq_activation_grid(grid, scheme, x, rows, layer->columns,
                                             prepared->divisors, scale_type, cancel_of(progress)),
                         error);
    free(owned);
    return ok;
}

static bool report_coupling(void *progress, double share) {
    Error ignored;
    return progress_step(progress, "coupling rows", share, 1, &ignored);
}

/* Within work on the whole model, which shows its own progress. */
static bool poll_coupling(void *progress, double share) {
    (void)share;
    Error ignored;
    return progress_poll(progress, &ignored);
}

static bool solve(PtqResult *result, PreparedLayer *prepared, const PtqScheme *scheme,
                  unsigned want, const Progress *progress, Error *error) {
    if (!prepared_layer_add_steering(prepared, scheme, progress, error))
        return false;
    PtqProblem problem = prepared_layer_problem(prepared);
    problem.report = want & PTQ_SKIP_OUTPUT_ERROR ? poll_coupling : report_coupling;
    problem.context = (void *)progress;
    return layer_check(prepared->layer,
                       ptq_solve(&problem, scheme, want, cancel_of(progress), result), error);
}

/* What comes from the cache has no errors, so only a caller that skips them is served from it. */
static bool round_weights(QuantizedLayer *quantized, PreparedLayer *prepared, unsigned want,
                          const Progress *progress, Error *error) {
    const PtqScheme *scheme = &quantized->scheme;
    PtqResult *result = &quantized->result;
    if (!(want & PTQ_SKIP_OUTPUT_ERROR) || !prepared->calibration ||
        !rounded_is_kept(prepared->calibration, prepared->index, scheme))
        return solve(result, prepared, scheme, want, progress, error);
    quantized->entry = rounded_name(prepared, scheme);
    if (!rounded_recall(prepared, scheme, quantized->entry, want, result, &quantized->is_recalled,
                        error))
        return false;
    if (quantized->is_recalled)
        return true;
    return solve(result, prepared, scheme, want | PTQ_WANT_CODES, progress, error) &&
           rounded_keep(prepared, scheme, quantized->entry, result, error);
}

static bool fill(QuantizedLayer *quantized, PreparedLayer *prepared, unsigned want,
                 const Progress *progress, Error *error) {
    const Layer *layer = prepared->layer;
    const PtqScheme *scheme = &quantized->scheme;
    bool is_integer = ptq_scheme_is_integer(scheme) && !layer_is_table(layer);
    const PtqResult *result = &quantized->result;
    if (!prepared_layer_share_peak(prepared, scheme, (Rescaling){0}, error))
        return false;
    if (!round_weights(quantized, prepared, want | (is_integer ? PTQ_WANT_CODES : 0), progress,
                       error))
        return false;
    if ((prepared->bias &&
         !(quantized->bias = memory_copy_floats(prepared->bias, layer->rows, error))) ||
        (prepared->divisors &&
         !(quantized->divisors = memory_copy_floats(prepared->divisors, layer->columns, error))))
        return false;
    if (!ptq_scheme_rounds_activations(scheme))
        return true;
    return quantized_input_grid(&quantized->grid, prepared, scheme, progress, error) &&
           (!is_integer ||
            layer_check(layer,
                        ptq_integer_new(&quantized->integer, scheme, result, layer->rows,
                                        &quantized->grid, quantized->bias),
                        error));
}

QuantizedLayer *quantized_layer_new(PreparedLayer *prepared, const PtqScheme *scheme, unsigned want,
                                    const Progress *progress, Error *error) {
    QuantizedLayer *quantized = memory_new(1, sizeof *quantized, error);
    if (!quantized)
        return NULL;
    *quantized = (QuantizedLayer){.substitute = {forward},
                                  .index = prepared->index,
                                  .layer = prepared->layer,
                                  .scheme = *scheme};
    if (fill(quantized, prepared, want, progress, error))
        return quantized;
    quantized_layer_free(quantized);
    return NULL;
}

QuantizedLayer *quantized_layer_of_values(const Layer *layer, size_t index, float *values,
                                          Error *error) {
    QuantizedLayer *quantized = values ? memory_new(1, sizeof *quantized, error) : NULL;
    if (quantized)
        *quantized = (QuantizedLayer){.substitute = {forward},
                                      .index = index,
                                      .layer = layer,
                                      .scheme = scheme_keep(),
                                      .result.values = values};
    else
        free(values);
    return quantized;
}

void quantized_layer_free(QuantizedLayer *quantized) {
    if (!quantized)
        return;
    ptq_integer_free(quantized->integer);
    ptq_activation_grid_free(&quantized->grid);
    ptq_result_free(&quantized->result);
    free(quantized->bias);
    free(quantized->divisors);
    free(quantized);
}
