/* Builds triangles. With the steps reversed, (I+U)·D·(I+U)ᵀ is an ordinary Cholesky product L·Lᵀ,
 * so GPTQ needs one factorization and no inverse. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "solver/cholesky.h"
#include "solver/hessian.h"
#include "support.h"

/* After a failure the damping grows tenfold, within these bounds. */
static const double least_retry_damping = 1e-4, most_damping = 1;

/* A pivot this small beside its diagonal entry is rounding noise, whatever its sign. */
static const float least_pivot_share = 8 * FLT_EPSILON;

void ptq_triangle_free(PtqTriangle *triangle) {
    free(triangle->packed);
    free(triangle->order);
    free(triangle->pivots);
    *triangle = (PtqTriangle){0};
}

/* Sets T_kj = factor · source[k · stride] for k < j. What is too small to matter becomes 0, since
 * subnormal products would slow every sweep. */
static void pack_step(float *packed, size_t j, const float *source, ptrdiff_t stride,
                      double factor) {
    for (size_t first = 0; first < j; first += PTQ_SLICE) {
        float *slice = packed + ptq_triangle_offset(first, j);
        for (size_t k = first; k < ptq_min(first + PTQ_SLICE, j); k++) {
            double value = factor * source[(ptrdiff_t)k * stride];
            slice[(k - first) * PTQ_TILE] = fabs(value) < 1e-30 ? 0 : (float)value;
        }
    }
}

PtqStatus ptq_triangle_copy(PtqTriangle *triangle, const PtqHessian *hessian) {
    size_t n = hessian->columns;
    *triangle = (PtqTriangle){.packed = calloc(ptq_triangle_floats(n), sizeof(float))};
    if (!triangle->packed)
        return PTQ_NO_MEMORY;
#pragma omp parallel for schedule(dynamic, PTQ_BLOCK)
    for (size_t j = 0; j < n; j++)
        pack_step(triangle->packed, j, ptq_hessian_row(hessian, j), 1, 1 / hessian->unit);
    return PTQ_OK;
}

typedef struct {
    float energy;
    uint32_t column;
} Channel;

static int compare_channels(const void *first, const void *second) {
    const Channel *a = first, *b = second;
    if (a->energy != b->energy)
        return a->energy > b->energy ? -1 : 1;
    return (a->column > b->column) - (a->column < b->column);
}

uint32_t *ptq_order_channels(const float *diagonal, size_t n, PtqOrder kind) {
    Channel *channels = calloc(n, sizeof *channels);
    if (!channels)
        return NULL;
    for (size_t j = 0; j < n; j++)
        channels[j] = (Channel){diagonal[j], (uint32_t)j};
    if (kind == PTQ_ORDER_ACT)
        qsort(channels, n, sizeof *channels, compare_channels);
    uint32_t *order = calloc(n, sizeof *order);
    for (size_t j = 0; order && j < n; j++)
        order[j] = channels[j].column;
    free(channels);
    return order;
}

/* A channel that never fires is tied to no other, so any positive entry leaves its weights rounded
 * to nearest. */
static float damped_diagonal(const PtqHessian *hessian, size_t column, double lambda) {
    return hessian->diagonal[column] == 0 ? 1 : (float)(hessian->diagonal[column] + lambda);
}

/* Leaves L in the column-major `lower`. */
static PtqStatus try_cholesky(float *lower, const PtqHessian *hessian, const uint32_t *order,
                              double lambda, double shrink, PtqCancel cancel) {
    size_t n = hessian->columns;
    double per_unit = (1 - shrink) / hessian->unit;
#pragma omp parallel for schedule(dynamic, 16)
    for (size_t b = 0; b < n; b++) {
        size_t column = order[n - 1 - b];
        lower[b * n + b] = damped_diagonal(hessian, column, lambda);
        for (size_t a = b + 1; a < n; a++)
            lower[b * n + a] =
                (float)(ptq_hessian_at(hessian, column, order[n - 1 - a]) * per_unit);
    }
    PtqStatus status = ptq_cholesky(lower, n, cancel);
    for (size_t b = 0; status == PTQ_OK && b < n; b++) {
        float root = lower[b * n + b];
        if (!(root * root > least_pivot_share * damped_diagonal(hessian, order[n - 1 - b], lambda)))
            status = PTQ_NOT_FACTORABLE;
    }
    return status;
}

static void pack_factor(PtqTriangle *triangle, const PtqHessian *hessian, const float *lower) {
    size_t n = hessian->columns;
#pragma omp parallel for schedule(dynamic, PTQ_BLOCK)
    for (size_t j = 0; j < n; j++) {
        const float *step_zero = lower + (n - 1 - j) * n + (n - 1);
        float root = *(step_zero - j);
        bool dead = hessian->diagonal[triangle->order[j]] == 0;
        triangle->pivots[j] = dead ? (float)triangle->lambda : root * root;
        pack_step(triangle->packed, j, step_zero, -1, 1.0 / root);
    }
}

static PtqStatus factor_with_retries(PtqTriangle *triangle, const PtqHessian *hessian, float *lower,
                                     PtqCancel cancel) {
    for (;;) {
        triangle->lambda = triangle->damping * hessian->mean_diagonal;
        PtqStatus status = try_cholesky(lower, hessian, triangle->order, triangle->lambda,
                                        triangle->shrink, cancel);
        if (status == PTQ_OK)
            pack_factor(triangle, hessian, lower);
        if (status != PTQ_NOT_FACTORABLE || triangle->damping >= most_damping)
            return status;
        triangle->damping = fmin(fmax(10 * triangle->damping, least_retry_damping), most_damping);
    }
}

PtqStatus ptq_triangle_factor(PtqTriangle *triangle, const PtqHessian *hessian, PtqOrder order,
                              double damp, double shrink, PtqCancel cancel) {
    size_t n = hessian->columns;
    *triangle = (PtqTriangle){
        .packed = calloc(ptq_triangle_floats(n), sizeof(float)),
        .order = ptq_order_channels(hessian->diagonal, n, order),
        .pivots = calloc(n, sizeof(float)),
        .shrink = shrink,
        .damping = damp,
    };
    float *lower = calloc(n * n, sizeof *lower);
    PtqStatus status = PTQ_NO_MEMORY;
    if (lower && triangle->packed && triangle->order && triangle->pivots)
        status = factor_with_retries(triangle, hessian, lower, cancel);
    free(lower);
    if (status != PTQ_OK)
        ptq_triangle_free(triangle);
    return status;
}
