/* H and the triangles that are kept for it. */
#pragma once

#include "solver/triangle.h"

enum { PTQ_KEPT_TRIANGLES = 4 };

typedef struct {
    bool factored;
    PtqOrder order;
    double damp, shrink;
} PtqTriangleKey;

typedef struct {
    PtqTriangleKey key;
    PtqTriangle triangle;
} PtqKeptTriangle;

/* All that derives from H is in multiples of `unit`, a power of two near the mean of its diagonal,
 * so the size of the activations cannot push a float out of range. */
struct PtqHessian {
    const float *values; /* NULL where only the diagonal is known */
    bool is_lower;       /* as in lower.h, and not a square */
    size_t columns;
    double unit;
    float *diagonal;
    double mean_diagonal;
    PtqKeptTriangle kept[PTQ_KEPT_TRIANGLES]; /* the last used comes first */
    size_t kept_count;
};

/* A row, as far as the diagonal. */
static inline const float *ptq_hessian_row(const PtqHessian *hessian, size_t row) {
    return hessian->values + (hessian->is_lower ? ptq_lower_count(row) : row * hessian->columns);
}

static inline float ptq_hessian_at(const PtqHessian *hessian, size_t row, size_t column) {
    return hessian->values[hessian->is_lower ? ptq_lower_index(row, column)
                                             : row * hessian->columns + column];
}

/* The H that steers the scheme's scales and sweep. */
static inline PtqHessian *ptq_steering(const PtqProblem *problem, const PtqScheme *scheme) {
    return problem->fisher && ptq_scheme_needs_gradients(scheme) & PTQ_NEEDS_FISHER
               ? problem->fisher
               : problem->hessian;
}

/* Of the triangle that the scheme's sweep reads. */
PtqTriangleKey ptq_triangle_key(const PtqScheme *scheme);
/* NULL where it would have to be made. */
const PtqTriangle *ptq_hessian_kept(const PtqHessian *hessian, PtqTriangleKey key);

/* `triangle` is valid until the next call. `seconds` is 0 unless H had to be factored. */
PtqStatus ptq_hessian_triangle(PtqHessian *hessian, PtqTriangleKey key, PtqCancel cancel,
                               const PtqTriangle **triangle, double *seconds);
