#include "ptq/preview.h"

#include <stdlib.h>
#include <string.h>

#include "preview/forecast.h"
#include "ptq/sampling.h"
#include "solver/hessian.h"

enum { FEWEST_ROWS = 16, MOST_ROWS = 1024 };

/* In operations of a matmul, or what takes as long. */
static const double preview_budget = 2e9, least_whole = 5e9;

static double cost_of_weight(size_t columns, bool has_hessian, const PtqScheme *scheme) {
    double cost = 500 + (has_hessian ? (double)columns : 0);
    if (ptq_scheme_has_blocks(scheme))
        return cost + (ptq_scheme_is_approximate(scheme) ? 5000 : 1500);
    bool searches = scheme->clip.mode != PTQ_CLIP_NONE && scheme->clip.mode != PTQ_CLIP_RATIO;
    return cost + (searches ? 1000 : 0) + (ptq_scheme_prunes(scheme) ? 1000 : 0);
}

size_t ptq_preview_rows(size_t rows, size_t columns, bool has_hessian, const PtqScheme *scheme) {
    double cost = (double)columns * cost_of_weight(columns, has_hessian, scheme);
    size_t count = FEWEST_ROWS;
    while (count < MOST_ROWS && 2 * (double)count * cost <= preview_budget)
        count *= 2;
    bool pays = cost * (double)rows > least_whole && rows >= 2 * count;
    bool couples = ptq_scheme_needs_gradients(scheme) & PTQ_NEEDS_COUPLING;
    return pays && ptq_scheme_changes_weights(scheme) && !couples ? count : 0;
}

PtqStatus ptq_preview_prepare(PtqWeights *weights) {
    if (!weights->outline)
        weights->outline = ptq_outline_new(weights);
    return weights->outline ? PTQ_OK : PTQ_NO_MEMORY;
}

bool ptq_preview_is_quick(const PtqProblem *problem, const PtqScheme *scheme) {
    const PtqHessian *hessian = ptq_steering(problem, scheme);
    if (hessian != problem->hessian && !ptq_scheme_needs_factor(scheme))
        hessian = problem->hessian;
    return !hessian || ptq_hessian_kept(hessian, ptq_triangle_key(scheme));
}

static void add_shares(double *shares, const double *errors, const float *emphasis, size_t rows) {
    enum { MOST_PARTS = 8 }; /* so that no share reaches 1 */
    double total = 0;
    for (size_t r = 0; r < rows; r++)
        total += errors[r] * (emphasis ? emphasis[r] : 1);
    for (size_t r = 0; r < rows; r++)
        shares[r] +=
            (total > 0 ? errors[r] * (emphasis ? emphasis[r] : 1) / total : 1 / (double)rows) /
            MOST_PARTS;
}

/* The chances come in equal parts from each expected error, with the emphasis and without. */
static PtqStatus draw_rows(PtqPreview *preview, const float *emphasis, size_t count) {
    size_t rows = preview->all_rows;
    double *chances = calloc(rows, sizeof *chances);
    if (!chances)
        return PTQ_NO_MEMORY;
    add_shares(chances, preview->expected_weight_errors, NULL, rows);
    add_shares(chances, preview->expected_output_errors, NULL, rows);
    add_shares(chances, preview->expected_weight_errors, emphasis, rows);
    add_shares(chances, preview->expected_output_errors, emphasis, rows);
    preview->count = ptq_draw_rows(chances, rows, count, preview->rows);
    for (size_t i = 0; i < preview->count; i++)
        preview->chances[i] = chances[preview->rows[i]];
    free(chances);
    return preview->count ? PTQ_OK : PTQ_WEIGHTS_NOT_FINITE;
}

static PtqStatus quantize_drawn(PtqPreview *preview, const PtqProblem *problem,
                                const PtqScheme *scheme, const PtqResult *shared,
                                PtqCancel cancel) {
    PtqWeights *whole = problem->weights;
    size_t columns = whole->columns, size = preview->count * columns;
    float *values = calloc(size, sizeof *values);
    if (!values)
        return PTQ_NO_MEMORY;
    for (size_t i = 0; i < preview->count; i++)
        memcpy(values + i * columns, whole->values + preview->rows[i] * columns,
               columns * sizeof *values);
    PtqWeights sample = ptq_weights_borrow(whole, values, preview->count);
    PtqProblem drawn = {&sample, problem->hessian, .fisher = problem->fisher};
    sample.shared_grids = shared->scales ? shared : NULL;
    sample.whole_rows = preview->rows;
    PtqStatus status = ptq_solve(&drawn, scheme, PTQ_WANT_VALUES, cancel, &preview->result);
    ptq_weights_give_back(whole, &sample);
    for (size_t i = 0; status == PTQ_OK && i < size; i++)
        preview->result.values[i] -= values[i];
    free(values);
    return status;
}

PtqStatus ptq_preview(const PtqProblem *problem, const PtqScheme *scheme, size_t count,
                      const float *emphasis, PtqCancel cancel, PtqPreview *preview) {
    PtqWeights *weights = problem->weights;
    PtqHessian *hessian = ptq_steering(problem, scheme);
    *preview = (PtqPreview){0};
    PtqStatus status = count ? ptq_check_scheme(weights, hessian, scheme) : PTQ_BAD_SHAPE;
    if (status != PTQ_OK || (status = ptq_preview_prepare(weights)) != PTQ_OK)
        return status;
    *preview = (PtqPreview){.rows = calloc(count, sizeof(size_t)),
                            .chances = calloc(count, sizeof(double)),
                            .all_rows = weights->rows,
                            .expected_weight_errors = calloc(weights->rows, sizeof(double)),
                            .expected_output_errors = calloc(weights->rows, sizeof(double)),
                            .energies = weights->outline->row_energies};
    PtqForecast forecast = {weights, hessian, scheme, .team = {.cancel = cancel}};
    if (!preview->rows || !preview->chances || !preview->expected_weight_errors ||
        !preview->expected_output_errors)
        status = PTQ_NO_MEMORY;
    else
        status = ptq_forecast(&forecast, preview->expected_weight_errors,
                              preview->expected_output_errors);
    if (status == PTQ_OK)
        status = draw_rows(preview, emphasis, count);
    if (status == PTQ_OK)
        status = quantize_drawn(preview, problem, scheme, &forecast.shared, cancel);
    ptq_result_free(&forecast.shared);
    if (status != PTQ_OK)
        ptq_preview_free(preview);
    return status;
}

void ptq_preview_free(PtqPreview *preview) {
    free(preview->rows);
    free(preview->chances);
    free(preview->expected_weight_errors);
    free(preview->expected_output_errors);
    ptq_result_free(&preview->result);
    *preview = (PtqPreview){0};
}

/* The rows drawn count as they are. The others count as expected, times the ratio of found to
 * expected in the rows that stand for them. */
static double extend(const PtqPreview *preview, const double *errors, const double *forecast,
                     const float *factors) {
    double total = 0, found = 0, expected = 0, others = 0;
    for (size_t r = 0, i = 0; r < preview->all_rows; r++) {
        double factor = factors ? factors[r] : 1;
        if (i == preview->count || preview->rows[i] != r) {
            others += factor * forecast[r];
            continue;
        }
        double stands_for = 1 / preview->chances[i] - 1;
        total += factor * errors[i];
        found += stands_for * factor * errors[i++];
        expected += stands_for * factor * forecast[r];
    }
    return total + (expected > 0 ? others * found / expected : 0);
}

double ptq_preview_total(const PtqPreview *preview, const double *errors, const float *factors) {
    return extend(preview, errors, preview->expected_weight_errors, factors);
}

double ptq_preview_total_by_energy(const PtqPreview *preview, const double *errors,
                                   const float *factors) {
    return extend(preview, errors, preview->energies, factors);
}

double ptq_preview_output_total(const PtqPreview *preview, const float *factors) {
    return extend(preview, preview->result.row_output_error, preview->expected_output_errors,
                  factors);
}
