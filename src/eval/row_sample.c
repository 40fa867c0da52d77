#include "eval/row_sample.h"

#include <string.h>

#include "base/memory.h"
#include "eval/prediction.h"
#include "forward/pointwise.h"
#include "ptq/sampling.h"

enum { ONE_IN = 16, ROW_UNIT = 128 };

bool row_sample_suits(const PtqScheme *scheme) {
    bool has_own_scales = scheme->granularity == PTQ_ROW || scheme->granularity == PTQ_GROUP;
    return scheme->method == PTQ_KEEP ||
           (ptq_scheme_rounds(scheme) && has_own_scales && !ptq_scheme_shares_peak(scheme) &&
            !ptq_scheme_rounds_activations(scheme));
}

size_t row_sample_size(const Layer *layer) {
    return size_min(layer->rows, ROW_UNIT * size_max(1, layer->rows / ONE_IN / ROW_UNIT));
}

/* Adds `part` of the whole to shares[rows], in proportion to gains · energies. */
static void add_shares(double *shares, const float *gains, const double *energies, size_t rows,
                       double part) {
    if (!gains)
        return;
    double total = 0;
    for (size_t r = 0; r < rows; r++)
        total += gains[r] * energies[r];
    for (size_t r = 0; total > 0 && r < rows; r++)
        shares[r] += part * gains[r] * energies[r] / total;
}

/* Shares that sum to less than 1. Some of it is spread evenly, which bounds what a row stands for.
 */
static bool find_shares(double *shares, const PreparedLayer *original, const Sensitivity *s,
                        Error *error) {
    size_t rows = original->layer->rows, columns = original->layer->columns;
    AUTO_FREE double *energies = memory_new(rows, sizeof *energies, error);
    AUTO_FREE float *gains = memory_new(rows, sizeof *gains, error);
    if (!energies || !gains)
        return false;
#pragma omp parallel for
    for (size_t r = 0; r < rows; r++) {
        const float *row = original->values + r * columns;
        energies[r] = dot_row(row, row, columns);
        shares[r] = 0.1 / (double)rows;
    }
    prediction_row_gains(s, original->layer, gains);
    add_shares(shares, gains, energies, rows, 0.4);
    add_shares(shares, original->frequencies, energies, rows, 0.4);
    return true;
}

bool row_sample_draw(RowSample *sample, const PreparedLayer *original,
                     const Sensitivity *sensitivity, Error *error) {
    size_t rows = original->layer->rows, most = row_sample_size(original->layer);
    *sample = (RowSample){.rows = memory_new(most, sizeof *sample->rows, error),
                          .stands_for = memory_new(most, sizeof *sample->stands_for, error)};
    AUTO_FREE double *chances = memory_new(rows, sizeof *chances, error);
    if (!sample->rows || !sample->stands_for || !chances ||
        !find_shares(chances, original, sensitivity, error))
        return false;
    sample->count = ptq_draw_rows(chances, rows, most, sample->rows);
    for (size_t i = 0; i < sample->count; i++)
        sample->stands_for[i] = 1 / chances[sample->rows[i]];
    return sample->count > 0 ||
           error_set(error, "%s: the squares of its weights overflow", original->layer->name);
}

void row_sample_free(RowSample *sample) {
    free(sample->rows);
    free(sample->stands_for);
    *sample = (RowSample){0};
}

/* Leaves Δ in the result's values: the change to the original weights. */
static bool round_rows(const RowSample *sample, const PreparedLayer *prepared,
                       const PtqScheme *scheme, unsigned want, PtqResult *result,
                       const Progress *progress, Error *error) {
    const Layer *layer = prepared->layer;
    size_t columns = layer->columns;
    AUTO_FREE float *values = memory_floats(sample->count, columns, error);
    if (!values)
        return false;
    for (size_t i = 0; i < sample->count; i++)
        memcpy(values + i * columns, prepared->values + sample->rows[i] * columns,
               columns * sizeof *values);
    PtqProblem problem = prepared_layer_problem(prepared);
    PtqStatus status = ptq_weights_new(&problem.weights, values, sample->count, columns,
                                       layer_scale_type(prepared->model, layer));
    if (status == PTQ_OK)
        status = ptq_solve(&problem, scheme, want | PTQ_WANT_VALUES, cancel_of(progress), result);
    ptq_weights_free(problem.weights);
    if (status != PTQ_OK) {
        layer_check(layer, status, error);
        return false;
    }
    for (size_t at = 0; at < sample->count * columns; at += columns)
        for (size_t c = 0; c < columns; c++)
            result->values[at + c] = (result->values[at + c] - values[at + c]) /
                                     (prepared->divisors ? prepared->divisors[c] : 1);
    return true;
}

/* The terms are predict_kl's. `y` is Δ's outputs on the sampled tokens, if there are any. */
static double row_kl(const RowSample *sample, size_t i, const PreparedLayer *prepared,
                     const Sensitivity *s, const PtqResult *result, const float *y) {
    size_t row = sample->rows[i], rows = prepared->layer->rows, columns = prepared->layer->columns;
    const float *change = result->values + i * columns;
    double sum = s->outputs ? s->outputs[row] * result->row_output_error[i] : 0;
    for (size_t c = 0; s->look_ups && c < columns; c++)
        sum += (double)prepared->frequencies[row] * s->look_ups[c] * change[c] * change[c];
    for (size_t t = 0; s->sampled_inputs && t < SAMPLED_TOKENS; t++) {
        double output = y[t * sample->count + i];
        sum += s->sampled_weights[t * rows + row] * output * output;
    }
    return 0.5 * sum;
}

bool row_sample_predict(const RowSample *sample, PreparedLayer *prepared, const Sensitivity *s,
                        const PtqScheme *scheme, double *kl, const Progress *progress,
                        Error *error) {
    PtqScheme alone = *scheme;
    alone.coupled = false;
    *kl = 0;
    AUTO_FREE float *y = memory_floats(SAMPLED_TOKENS, sample->count, error);
    if (!y || (s->outputs && !prepared_layer_add_hessian(prepared, progress, error)))
        return false;
    if (!prepared_layer_add_steering(prepared, &alone, progress, error))
        return false;
    PtqResult result = {0};
    bool ok = round_rows(sample, prepared, &alone, s->outputs ? 0 : PTQ_SKIP_OUTPUT_ERROR, &result,
                         progress, error);
    if (ok && s->sampled_inputs)
        ok = linear_forward((Linear){.weight = result.values,
                                     .outputs = sample->count,
                                     .inputs = prepared->layer->columns},
                            s->sampled_inputs, SAMPLED_TOKENS, y, progress, error);
    for (size_t i = 0; ok && i < sample->count; i++)
        *kl += sample->stands_for[i] * row_kl(sample, i, prepared, s, &result, y);
    if (s->sampled_inputs)
        *kl *= prediction_optimism(s, prepared, scheme, 1);
    ptq_result_free(&result);
    return ok;
}
