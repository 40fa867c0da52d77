/* The innermost step of ptq_product. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { PTQ_MOST_PRODUCT_DEPTH = 768 };

/* out[rows, columns] = left[rows, depth] · panel[depth, lanes], for at most PTQ_TILE rows and
 * `lanes` columns. */
typedef struct {
    const float *left;
    size_t row_stride, depth_stride;
    const float *panel;
    float *out;
    size_t out_stride;
    size_t rows, columns, depth;
    bool adds;
} PtqProductTile;
