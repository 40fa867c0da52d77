/* With H = (I+U)·D·(I+U)ᵀ, U_ij = v_i·b_j for i before j. The b_j are the gains of a Kalman filter
 * that reads the columns from last to first, so a row needs only the running sum Σ Δ_i·v_i. */
#include "inspect/error_feedback.h"

#include <math.h>

#include "base/memory.h"
#include "base/vector.h"

enum { LANES = 16 }; /* rows that go through the columns side by side */

VECTORIZED static void find_gains(const LowRankHessian *h, float *restrict gains) {
    size_t rank = h->rank;
    float covariance[LOW_RANK_LIMIT][LOW_RANK_LIMIT] = {{0}};
    for (size_t a = 0; a < rank; a++)
        covariance[a][a] = 1;
    for (size_t place = h->columns; place-- > 0;) {
        size_t column = h->order[place];
        const float *v = h->directions + column * rank;
        float spread[LOW_RANK_LIMIT] = {0}, explained = 0;
        for (size_t a = 0; a < rank; a++)
            for (size_t b = 0; b < LOW_RANK_LIMIT; b++)
                spread[b] += v[a] * covariance[a][b];
        for (size_t a = 0; a < rank; a++)
            explained += v[a] * spread[a];
        float pivot = fmaxf(explained, 0) + h->floors[column];
        for (size_t a = 0; a < rank; a++) {
            float gain = gains[column * rank + a] = spread[a] / pivot;
            for (size_t b = 0; b < LOW_RANK_LIMIT; b++)
                covariance[a][b] -= gain * spread[b];
        }
    }
}

VECTORIZED static void feed_rows(const LowRankHessian *h, const float *gains, float *errors,
                                 size_t rows) {
    float carried[LOW_RANK_LIMIT][LANES] = {{0}};
    for (size_t place = 0; place < h->columns; place++) {
        size_t column = h->order[place];
        const float *v = h->directions + column * h->rank, *gain = gains + column * h->rank;
        float change[LANES] = {0};
        for (size_t r = 0; r < rows; r++)
            change[r] = errors[r * h->columns + column];
        for (size_t a = 0; a < h->rank; a++)
#pragma omp simd
            for (size_t r = 0; r < LANES; r++)
                change[r] -= gain[a] * carried[a][r];
        for (size_t a = 0; a < h->rank; a++)
#pragma omp simd
            for (size_t r = 0; r < LANES; r++)
                carried[a][r] += v[a] * change[r];
        for (size_t r = 0; r < rows; r++)
            errors[r * h->columns + column] = change[r];
    }
}

bool error_feedback_apply(const LowRankHessian *hessian, float *errors, size_t rows, Error *error) {
    AUTO_FREE float *gains = memory_floats(hessian->columns, hessian->rank, error);
    if (!gains)
        return false;
    find_gains(hessian, gains);
#pragma omp parallel for
    for (size_t first = 0; first < rows; first += LANES)
        feed_rows(hessian, gains, errors + first * hessian->columns, size_min(LANES, rows - first));
    return true;
}
