/* The coefficients of a sweep: a strictly upper triangle T, where T_kj carries the error of step k
 * to step j. It is either U of the damped H = (I+U)·D·(I+U)ᵀ, for GPTQ, or H's own upper triangle,
 * with which a sweep only measures. */
#pragma once

#include "kernels/kernel.h"

enum {
    PTQ_BLOCK = 192, /* steps whose sums stay in the second-level cache */
    PTQ_SLICE = 96,  /* steps whose errors stay in the first-level cache */
};

typedef struct {
    float *packed;   /* see ptq_triangle_offset */
    uint32_t *order; /* [steps]; this and the rest are empty for H's own triangle */
    float *pivots;   /* [steps]: D */
    double shrink;
    double damping; /* the share that was used */
    double lambda;  /* what that added to the diagonal */
} PtqTriangle;

/* Where T_kj lies. Entries are stored as the sweep reads them: by block of j, slice of k, tile of
 * j, then k, then j. Each block holds every slice up to its own end. */
static inline size_t ptq_triangle_offset(size_t k, size_t j) {
    size_t block = j / PTQ_BLOCK, tile = j % PTQ_BLOCK / PTQ_TILE;
    return block * (block + 1) / 2 * PTQ_BLOCK * PTQ_BLOCK + k / PTQ_SLICE * PTQ_SLICE * PTQ_BLOCK +
           (tile * PTQ_SLICE + k % PTQ_SLICE) * PTQ_TILE + j % PTQ_TILE;
}

static inline size_t ptq_triangle_floats(size_t columns) {
    return ptq_triangle_offset(0, (columns + PTQ_BLOCK - 1) / PTQ_BLOCK * PTQ_BLOCK);
}

/* Both leave `triangle` empty on failure. */
PtqStatus ptq_triangle_copy(PtqTriangle *triangle, const PtqHessian *hessian);
PtqStatus ptq_triangle_factor(PtqTriangle *triangle, const PtqHessian *hessian, PtqOrder order,
                              double damp, double shrink, PtqCancel cancel);
void ptq_triangle_free(PtqTriangle *triangle);

/* The channel of each step, strongest first under PTQ_ORDER_ACT; NULL for lack of memory. */
uint32_t *ptq_order_channels(const float *diagonal, size_t n, PtqOrder kind);
