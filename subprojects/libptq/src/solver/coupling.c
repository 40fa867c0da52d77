/* With G = R·Rᵀ and E = W − Ŵ, the loss is ‖Rᵀ·E‖² under H. Batch b's part of it is least when Ŵ_b
 * is near T_b = W_b + (R_{<b,b}·R_bb⁻¹)ᵀ·E_{<b}. With the rows reversed, R is a Cholesky factor. */
#include "solver/coupling.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/grids.h"
#include "formats/methods.h"
#include "ptq/product.h"
#include "solver/cholesky.h"
#include "solver/hessian.h"

enum { BATCH = PTQ_MAX_LANES, COLUMN_TILE = 192 };

void ptq_coupling_free(PtqCoupling *coupling) {
    if (!coupling)
        return;
    free(coupling->order);
    free(coupling->factor);
    free(coupling);
}

static size_t row_at(const PtqCoupling *coupling, size_t place) {
    return coupling->order[coupling->rows - 1 - place];
}

/* G in units of its mean diagonal, plus I: with less, the rows fit the calibration text. */
static PtqStatus fill_damped(PtqCoupling *coupling, const float *g, double mean) {
    size_t n = coupling->rows;
    bool finite = true;
#pragma omp parallel for schedule(dynamic, 16) reduction(&& : finite)
    for (size_t b = 0; b < n; b++)
        for (size_t a = b; a < n; a++) {
            size_t at = ptq_lower_index(row_at(coupling, a), row_at(coupling, b));
            float value = (float)(g[at] / mean + (a == b));
            coupling->factor[b * n + a] = value;
            finite = finite && isfinite(value);
        }
    return finite ? PTQ_OK : PTQ_HESSIAN_NOT_FINITE;
}

static void divide_by_diagonal_blocks(PtqCoupling *coupling) {
    size_t n = coupling->rows;
#pragma omp parallel for schedule(dynamic)
    for (size_t done = BATCH; done < n; done += BATCH) {
        size_t end = n - done, size = ptq_min(BATCH, end);
        float *column = coupling->factor + (end - size) * n;
        cblas_strsm(CblasColMajor, CblasRight, CblasLower, CblasNoTrans, CblasNonUnit, (int)done,
                    (int)size, 1, column + end - size, (int)n, column + end, (int)n);
    }
}

static uint32_t *order_rows(const float *g, size_t rows) {
    float *diagonal = calloc(rows, sizeof *diagonal);
    for (size_t r = 0; diagonal && r < rows; r++)
        diagonal[r] = g[ptq_lower_index(r, r)];
    uint32_t *order = diagonal ? ptq_order_channels(diagonal, rows, PTQ_ORDER_ACT) : NULL;
    free(diagonal);
    return order;
}

PtqStatus ptq_coupling_new(PtqCoupling **coupling, const float *g, size_t rows, PtqCancel cancel) {
    *coupling = NULL;
    if (rows == 0)
        return PTQ_BAD_SHAPE;
    double trace = 0;
    for (size_t r = 0; r < rows; r++)
        trace += g[ptq_lower_index(r, r)];
    if (!(trace > 0 && isfinite(trace)))
        return trace == 0 ? PTQ_HESSIAN_ZERO : PTQ_HESSIAN_NOT_FINITE;
    PtqCoupling *made = malloc(sizeof *made);
    if (!made)
        return PTQ_NO_MEMORY;
    *made = (PtqCoupling){rows, order_rows(g, rows), calloc(rows * rows, sizeof(float))};
    PtqStatus status =
        made->order && made->factor ? fill_damped(made, g, trace / (double)rows) : PTQ_NO_MEMORY;
    if (status == PTQ_OK)
        status = ptq_cholesky(made->factor, rows, cancel);
    if (status != PTQ_OK) {
        ptq_coupling_free(made);
        return status;
    }
    divide_by_diagonal_blocks(made);
    *coupling = made;
    return PTQ_OK;
}

typedef struct {
    const PtqProblem *problem;
    const PtqScheme *scheme;
    PtqResult *whole;
    float
        *errors; /* E in the factor's order. A batch's rows hold its targets until it is rounded. */
    size_t first, end; /* the batch's places in that order */
} Pass;

static float divisor_of(const Pass *pass, size_t row) {
    return pass->problem->row_divisors ? pass->problem->row_divisors[row] : 1;
}

static void aim_batch(const Pass *pass) {
    const PtqCoupling *coupling = pass->problem->coupling;
    const PtqWeights *weights = pass->problem->weights;
    size_t n = coupling->rows, columns = weights->columns;
    float *targets = pass->errors + pass->first * columns;
#pragma omp parallel for schedule(dynamic)
    for (size_t left = 0; left < columns; left += COLUMN_TILE) {
        size_t width = ptq_min(COLUMN_TILE, columns - left);
        if (pass->end < n)
            ptq_product(
                &(PtqProduct){.left = {coupling->factor + pass->first * n + pass->end, n, false},
                              .right = {pass->errors + pass->end * columns + left, columns, false},
                              .out = targets + left,
                              .out_stride = columns,
                              .rows = pass->end - pass->first,
                              .columns = width,
                              .depth = n - pass->end});
        for (size_t place = pass->first; place < pass->end; place++) {
            size_t row = row_at(coupling, place);
            float *target = pass->errors + place * columns, share = 1 / divisor_of(pass, row);
            for (size_t c = left; c < left + width; c++)
                target[c] = weights->values[row * columns + c] + share * target[c];
        }
    }
}

static void copy_row(void *to, size_t row, const void *from, size_t index, size_t bytes) {
    if (to && from)
        memcpy((char *)to + row * bytes, (const char *)from + index * bytes, bytes);
}

static PtqStatus store_batch(const Pass *pass, const PtqResult *part, bool own_scales) {
    const PtqWeights *weights = pass->problem->weights;
    PtqResult *whole = pass->whole;
    size_t columns = weights->columns, groups = part->scale_columns;
    if (own_scales && !whole->scales &&
        !ptq_result_add_scales(whole, weights->rows, groups, part->offsets))
        return PTQ_NO_MEMORY;
    for (size_t i = 0; i < pass->end - pass->first; i++) {
        size_t row = row_at(pass->problem->coupling, pass->first + i);
        float *errors = pass->errors + (pass->first + i) * columns, divisor = divisor_of(pass, row);
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t c = 0; c < columns; c++) {
            float error = weights->values[row * columns + c] - part->values[i * columns + c];
            sum += (double)error * error;
            errors[c] = error * divisor;
        }
        whole->row_weight_error[row] = sum;
        copy_row(whole->values, row, part->values, i, columns * sizeof(float));
        copy_row(whole->codes, row, part->codes, i, ptq_code_bytes(pass->scheme, columns));
        copy_row(own_scales ? whole->scales : NULL, row, part->scales, i, groups * sizeof(float));
        copy_row(whole->offsets, row, part->offsets, i, groups * sizeof(float));
        copy_row(own_scales ? whole->zeros : NULL, row, part->zeros, i, groups);
    }
    float share = (float)(pass->end - pass->first) / (float)weights->rows;
    whole->low = fminf(whole->low, part->low);
    whole->high = fmaxf(whole->high, part->high);
    whole->typical_low += share * part->typical_low;
    whole->typical_high += share * part->typical_high;
    whole->clipped += share * part->clipped;
    whole->flushed += share * part->flushed;
    whole->global_scale = part->global_scale;
    whole->damping = part->damping;
    whole->factor_seconds += part->factor_seconds;
    return PTQ_OK;
}

/* Scales that rows share are fitted once, to W. */
static PtqStatus fit_shared_grids(const Pass *pass, PtqHessian *steering, PtqCancel cancel) {
    PtqGrids grids;
    PtqTeam team = {.cancel = cancel};
    const PtqWeights *weights = pass->problem->weights;
    PtqStatus status =
        ptq_grids_begin(&grids, pass->problem->weights, steering, pass->scheme, &team, pass->whole);
    pass->whole->clipped = (double)grids.clipped / (double)(weights->rows * weights->columns);
    return status;
}

PtqStatus ptq_solve_coupled(const PtqProblem *problem, const PtqScheme *scheme, PtqCancel cancel,
                            PtqResult *result) {
    PtqWeights *weights = problem->weights;
    if (problem->coupling->rows != weights->rows)
        return PTQ_BAD_SHAPE;
    Pass pass = {problem, scheme, result,
                 .errors = calloc(weights->rows * weights->columns, sizeof(float))};
    PtqHessian *steering = ptq_steering(problem, scheme);
    bool shares = ptq_scheme_rounds(scheme) && ptq_rows_share_grids(scheme->granularity);
    PtqStatus status = !pass.errors ? PTQ_NO_MEMORY
                       : shares     ? fit_shared_grids(&pass, steering, cancel)
                                    : PTQ_OK;
    result->low = result->high = result->typical_low = result->typical_high = 0;
    unsigned want = PTQ_WANT_VALUES | PTQ_SKIP_OUTPUT_ERROR | (result->codes ? PTQ_WANT_CODES : 0);
    for (pass.end = weights->rows; status == PTQ_OK && pass.end > 0; pass.end = pass.first) {
        pass.first = pass.end - ptq_min(BATCH, pass.end);
        aim_batch(&pass);
        PtqWeights batch = ptq_weights_borrow(weights, pass.errors + pass.first * weights->columns,
                                              pass.end - pass.first);
        size_t rows[BATCH];
        for (size_t i = 0; i < batch.rows; i++)
            rows[i] = row_at(problem->coupling, pass.first + i);
        batch.shared_grids = shares ? result : NULL;
        batch.whole_rows = rows;
        PtqResult part;
        status = ptq_solve_rows(&batch, steering, scheme, want, cancel, &part);
        ptq_weights_give_back(weights, &batch);
        if (status == PTQ_OK)
            status = store_batch(&pass, &part, part.scales && !shares);
        ptq_result_free(&part);
        if (status == PTQ_OK && problem->report &&
            !problem->report(problem->context, 1 - (double)pass.first / (double)weights->rows))
            status = PTQ_CANCELLED;
    }
    free(pass.errors);
    return status;
}
