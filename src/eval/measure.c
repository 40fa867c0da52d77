#include "eval/measure.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { OUTPUT_BATCH = 1024, KEPT_OUTPUT_FLOATS = 1 << 26 };

double sum_doubles(const double *values, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += values[i];
    return total;
}

static double relative(double error, double energy) {
    return error == 0 ? 0 : error / energy;
}

static bool find_output_energy(Subject *subject, const Progress *progress, Error *error) {
    if (!isnan(subject->output_energy))
        return true;
    size_t rows = subject->layer->rows;
    double *energy = memory_new(rows, sizeof *energy, error);
    bool ok = energy && layer_check(subject->layer,
                                    ptq_output_energy(subject->weights, subject->hessian,
                                                      cancel_of(progress), energy),
                                    error);
    if (ok)
        subject->output_energy = sum_doubles(energy, rows);
    free(energy);
    return ok;
}

static bool keep_outputs(Subject *original, const float *x, size_t tokens, const Progress *progress,
                         Error *error) {
    if (original->outputs || tokens * original->layer->rows > KEPT_OUTPUT_FLOATS)
        return true;
    float *outputs = memory_floats(tokens, original->layer->rows, error);
    if (outputs && linear_forward(subject_linear(original), x, tokens, outputs, progress, error))
        original->outputs = outputs;
    else
        free(outputs);
    return original->outputs != NULL;
}

static void add_squared_differences(const float *a, const float *b, size_t tokens, size_t rows,
                                    double scale, double *sums) {
    for (size_t t = 0; t < tokens; t++)
        for (size_t r = 0; r < rows; r++) {
            double difference = a[t * rows + r] - b[t * rows + r];
            sums[r] += scale * difference * difference;
        }
}

/* Rounded activations are not linear in X, so H cannot tell their error: the layer has to run. */
static bool run_layer(Measurement *m, Subject *subject, const Progress *progress, Error *error) {
    Subject *original = subject->original;
    size_t rows = subject->layer->rows, columns = subject->layer->columns;
    size_t tokens = calibration_tokens(subject->calibration, subject->index);
    const Substitute *quantized = &m->quantized->substitute;
    float *owned, *y = NULL;
    const float *x = subject_activations(subject, &owned, progress, error);
    bool ok = x && keep_outputs(original, x, tokens, progress, error) &&
              (y = memory_floats(OUTPUT_BATCH, 2 * rows, error));
    memset(m->output_errors, 0, rows * sizeof *m->output_errors);
    for (size_t first = 0; ok && first < tokens; first += OUTPUT_BATCH) {
        size_t count = size_min(OUTPUT_BATCH, tokens - first);
        float *exact = original->outputs ? original->outputs + first * rows : y + count * rows;
        ok = quantized->forward(quantized, x + first * columns, count, y, progress, error) &&
             (original->outputs || linear_forward(subject_linear(original), x + first * columns,
                                                  count, exact, progress, error));
        if (ok)
            add_squared_differences(y, exact, count, rows, 1 / (double)tokens, m->output_errors);
    }
    free(owned);
    free(y);
    return ok;
}

static bool measure_outputs(Measurement *m, Subject *subject, const Progress *progress,
                            Error *error) {
    size_t rows = subject->layer->rows;
    double energy = subject->original->output_energy;
    m->output_errors = m->quantized->result.row_output_error;
    m->from_weights = relative(sum_doubles(m->output_errors, rows), energy);
    if (ptq_scheme_rounds_activations(&m->quantized->scheme) && !layer_is_table(subject->layer) &&
        !run_layer(m, subject, progress, error))
        return false;
    m->output_error = relative(sum_doubles(m->output_errors, rows), energy);
    return true;
}

/* Adds the look-ups' errors to those of the head, if the table is tied. */
static bool measure_look_ups(Measurement *m, const Subject *subject, Error *error) {
    size_t rows = subject->layer->rows, width = subject->layer->columns;
    float *vector = memory_floats(width, 1, error);
    if (!vector || !(m->channel_errors = memory_new(width, sizeof(double), error)) ||
        !(m->entry_errors = memory_new(rows, sizeof(double), error))) {
        free(vector);
        return false;
    }
    double energy = 0, stored_error = 0;
    for (size_t row = 0; row < rows; row++) {
        const float *exact = subject->values + row * width;
        double frequency = subject->frequencies[row], row_energy = 0, row_error = 0;
        quantized_look_up(m->quantized, row, vector);
#pragma omp simd reduction(+ : row_energy, row_error)
        for (size_t c = 0; c < width; c++) {
            double term = frequency * (vector[c] - exact[c]) * (vector[c] - exact[c]);
            m->channel_errors[c] += term;
            row_error += term;
            row_energy += frequency * exact[c] * exact[c];
        }
        m->entry_errors[row] = row_error;
        energy += row_energy;
        stored_error += frequency * m->quantized->result.row_weight_error[row];
    }
    free(vector);
    double head_error = subject->input ? m->output_error : 0;
    m->weight_error = relative(stored_error, energy);
    m->from_weights = head_error + m->weight_error;
    m->output_error = head_error + relative(sum_doubles(m->entry_errors, rows), energy);
    return true;
}

/* Against the original weights, so that smoothed and plain schemes compare. */
static double smoothed_weight_error(const Subject *subject, const float *quantized) {
    size_t columns = subject->layer->columns;
    double error = 0, energy = 0;
    for (size_t row = 0; row < subject->layer->rows; row++)
#pragma omp simd reduction(+ : error, energy)
        for (size_t c = 0; c < columns; c++) {
            size_t at = row * columns + c;
            double change = (quantized[at] - subject->values[at]) / subject->divisors[c];
            error += change * change;
            energy += (double)subject->original->values[at] * subject->original->values[at];
        }
    return relative(error, energy);
}

bool measure_layer(Measurement *m, Subject *subject, const PtqScheme *scheme, unsigned want,
                   const Progress *progress, Error *error) {
    *m = (Measurement){.output_error = NAN, .from_weights = NAN};
    if (subject->input && !find_output_energy(subject->original, progress, error))
        return false;
    double start = seconds_now();
    if (subject->frequencies || subject->divisors || ptq_scheme_rounds_activations(scheme))
        want |= PTQ_WANT_VALUES;
    if (!(m->quantized = quantized_layer_new(subject, scheme, want, progress, error)))
        return false;
    const PtqResult *result = &m->quantized->result;
    m->weight_error = subject->divisors
                          ? smoothed_weight_error(subject, result->values)
                          : relative(sum_doubles(result->row_weight_error, subject->layer->rows),
                                     result->weight_energy);
    bool ok = (!subject->input || measure_outputs(m, subject, progress, error)) &&
              (!subject->frequencies || measure_look_ups(m, subject, error));
    m->seconds = seconds_now() - start - result->factor_seconds;
    return ok;
}

void measurement_free(Measurement *measurement) {
    quantized_layer_free(measurement->quantized);
    free(measurement->channel_errors);
    free(measurement->entry_errors);
    *measurement = (Measurement){0};
}
