/* A matmul on the calling thread, for callers that share tiles among threads themselves.
 * At a tile's size BLAS loses time copying both operands, so the AVX-512 kernel, which reads the
 * left one in place, is about a fifth faster. The AVX2 kernel gains only on Gram matrices and on
 * few rows, as in attention. All other work is left to BLAS. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const float *values;
    size_t stride;   /* from one stored row to the next */
    bool transposed; /* what is stored is the operand's transpose */
} PtqOperand;

/* out[rows, columns] = left[rows, depth] · right[depth, columns] */
typedef struct {
    PtqOperand left, right;
    float *out;
    size_t out_stride;
    size_t rows, columns, depth;
    bool adds;       /* to what `out` holds */
    bool lower_only; /* entries above the diagonal are left unspecified */
} PtqProduct;

/* Call it inside a parallel region, which is what keeps BLAS on one thread. */
void ptq_product(const PtqProduct *product);

/* If not, narrow tiles are as fast as wide ones, and no bit depends on how a product is cut. */
bool ptq_product_uses_blas(const PtqProduct *product);
