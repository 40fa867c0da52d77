/* Large products, cut into tiles for one thread each. The bits are the same for any thread count,
 * and work stops within a few tiles. */
#pragma once

#include <stddef.h>

#include "base/progress.h"
#include "forward/precision.h"
#include "ptq/bf16.h"

/* y[tokens, outputs] = x[tokens, inputs] · weightᵀ + bias, with weight [outputs, inputs]. */
typedef struct {
    const float *weight;
    const float *bias; /* may be NULL */
    size_t outputs, inputs;
} Linear;

bool linear_forward(Linear linear, const float *x, size_t tokens, float *y,
                    const Progress *progress, Error *error);

/* Adds dy[tokens, outputs] · weight to dx[tokens, inputs]. */
bool linear_backward(Linear linear, const float *dy, size_t tokens, float *dx,
                     const Progress *progress, Error *error);

/* Makes room in an operand, for the BF16 kernel that precision_check has passed. */
bool packed_reshape(PtqBf16Operand *operand, PtqBf16Shape shape, Error *error);
/* The same, and rounds a whole matrix into it. */
bool packed_fill(PtqBf16Operand *operand, PtqBf16Shape shape, const float *values, Error *error);

/* Each row of the output starts as `bias`, unless that is NULL. */
bool packed_product(PtqBf16Product product, const float *bias, const Progress *progress,
                    Error *error);

/* Adds xᵀx to the lower triangle of gram[columns, columns], and may change the upper. */
bool gram_add(float *gram, const float *x, size_t tokens, size_t columns, Precision precision,
              const Progress *progress, Error *error);

/* The same with each token's term times weights[t], which is not negative. */
bool gram_add_weighted(float *gram, const float *x, const float *weights, size_t tokens,
                       size_t columns, Precision precision, const Progress *progress, Error *error);
