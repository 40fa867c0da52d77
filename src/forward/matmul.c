#include "forward/matmul.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "base/memory.h"
#include "ptq/product.h"

enum { TILE_ROWS = 512, LEAST_TILE_ROWS = 96, NARROW_TILE = 192, WIDE_TILE = 768 };
enum { PACKED_TILE = 256 }; /* columns whose panels take a quarter of a megabyte of cache */

/* What one thread does between two polls: a few milliseconds. */
#define WAVE_OPERATIONS 5e8

/* A product cut into tiles of [height, width]. */
typedef struct {
    PtqProduct whole;
    const PtqBf16Product *packed; /* if not NULL, `whole` has no operands */
    const float *bias;            /* [columns], or NULL */
    size_t height, width;
} Tiling;

/* The size of nearly equal parts of at most `most`, in multiples of `unit`. */
static size_t even_part(size_t total, size_t most, size_t unit) {
    return size_divide_up(size_divide_up(total, size_divide_up(total, most)), unit) * unit;
}

static size_t tile_count(const Tiling *tiling) {
    return size_divide_up(tiling->whole.rows, tiling->height) *
           size_divide_up(tiling->whole.columns, tiling->width);
}

static void choose_tiles(Tiling *tiling) {
    const PtqProduct *whole = &tiling->whole;
    const PtqBf16Product *packed = tiling->packed;
    bool uses_blas =
        packed ? ptq_bf16_may_use_blas(packed->left->kernel) : ptq_product_uses_blas(whole);
    size_t row_unit = packed ? PTQ_BF16_BLOCK : 6, narrow = packed ? PACKED_TILE : NARROW_TILE;
    /* Few rows make one row of tiles, which must still be enough for several threads. */
    bool is_wide = uses_blas && !whole->lower_only && whole->rows > TILE_ROWS / 4;
    tiling->width = even_part(whole->columns, is_wide ? WIDE_TILE : narrow, 64);
    tiling->height = even_part(whole->rows, TILE_ROWS, row_unit);
    while (!uses_blas && tile_count(tiling) < 2 * (size_t)omp_get_max_threads() &&
           tiling->height >= 2 * (size_t)LEAST_TILE_ROWS)
        tiling->height = even_part(tiling->height, tiling->height - 1, row_unit);
    /* So that the diagonal enters a tile at its top or left edge only. */
    if (whole->lower_only)
        tiling->height = size_divide_up(tiling->height, tiling->width) * tiling->width;
}

/* False when memory runs out. */
static bool run_tile(const Tiling *tiling, size_t index) {
    PtqProduct tile = tiling->whole;
    size_t down = size_divide_up(tile.rows, tiling->height);
    size_t row = index % down * tiling->height, column = index / down * tiling->width;
    size_t end = size_min(row + tiling->height, tile.rows);
    tile.lower_only = tile.lower_only && column >= row;
    if (tile.lower_only)
        row = column;
    if (row >= end)
        return true;
    tile.rows = end - row;
    tile.columns = size_min(tiling->width, tile.columns - column);
    tile.out += row * tile.out_stride + column;
    for (size_t r = 0; tiling->bias && r < tile.rows; r++)
        memcpy(tile.out + r * tile.out_stride, tiling->bias + column, tile.columns * sizeof(float));
    if (tiling->packed)
        return ptq_bf16_product(tiling->packed, (PtqPiece){row, tile.rows, column, tile.columns});
    tile.left.values += tile.left.transposed ? row : row * tile.left.stride;
    tile.right.values += tile.right.transposed ? column * tile.right.stride : column;
    ptq_product(&tile);
    return true;
}

static bool run_tiles(Tiling tiling, const Progress *progress, Error *error) {
    choose_tiles(&tiling);
    const PtqProduct *whole = &tiling.whole;
    double operations = 2.0 * (double)(tiling.height * tiling.width) * (double)whole->depth;
    double share = tiling.packed ? 2 * WAVE_OPERATIONS : WAVE_OPERATIONS;
    size_t each = size_max(1, (size_t)(share / operations)) * (whole->lower_only ? 2 : 1);
    size_t tiles = tile_count(&tiling), wave = each * (size_t)omp_get_max_threads();
    for (size_t first = 0; first < tiles; first += wave) {
        size_t end = size_min(first + wave, tiles);
        bool ok = true;
#pragma omp parallel for schedule(dynamic) reduction(&& : ok)
        for (size_t index = first; index < end; index++)
            ok = ok && run_tile(&tiling, index);
        if (!ok)
            return error_set(error, "out of memory");
        if (!progress_poll(progress, error))
            return false;
    }
    return true;
}

bool linear_forward(Linear linear, const float *x, size_t tokens, float *y,
                    const Progress *progress, Error *error) {
    PtqProduct product = {.left = {x, linear.inputs, false},
                          .right = {linear.weight, linear.inputs, true},
                          .out = y,
                          .out_stride = linear.outputs,
                          .rows = tokens,
                          .columns = linear.outputs,
                          .depth = linear.inputs,
                          .adds = linear.bias != NULL};
    return run_tiles((Tiling){.whole = product, .bias = linear.bias}, progress, error);
}

bool linear_backward(Linear linear, const float *dy, size_t tokens, float *dx,
                     const Progress *progress, Error *error) {
    PtqProduct product = {.left = {dy, linear.outputs, false},
                          .right = {linear.weight, linear.inputs, false},
                          .out = dx,
                          .out_stride = linear.inputs,
                          .rows = tokens,
                          .columns = linear.inputs,
                          .depth = linear.outputs,
                          .adds = true};
    return run_tiles((Tiling){.whole = product}, progress, error);
}

bool packed_reshape(PtqBf16Operand *operand, PtqBf16Shape shape, Error *error) {
    return ptq_bf16_reshape(operand, ptq_bf16_kernel(), shape) || error_set(error, "out of memory");
}

/* Operands of one matrix, so that each band of it is read from memory once. */
static void fill_operands(const PtqBf16Operand *operands, size_t count, const float *values) {
    size_t rows = operands->shape.rows, columns = operands->shape.columns;
#pragma omp parallel for
    for (size_t row = 0; row < rows; row += PTQ_BF16_BLOCK) {
        PtqPiece band = {row, size_min(PTQ_BF16_BLOCK, rows - row), 0, columns};
        for (size_t i = 0; i < count; i++)
            ptq_bf16_fill(&operands[i], band, values + row * columns, columns);
    }
}

bool packed_fill(PtqBf16Operand *operand, PtqBf16Shape shape, const float *values, Error *error) {
    if (!packed_reshape(operand, shape, error))
        return false;
    fill_operands(operand, 1, values);
    return true;
}

bool packed_product(PtqBf16Product product, const float *bias, const Progress *progress,
                    Error *error) {
    PtqProduct whole = {.out = product.out,
                        .out_stride = product.out_stride,
                        .rows = product.left->span,
                        .columns = product.right->span,
                        .depth = product.left->depth,
                        .lower_only = product.lower_only};
    return run_tiles((Tiling){.whole = whole, .packed = &product, .bias = bias}, progress, error);
}

/* Both sides are rounded alike, so the sum stays positive semidefinite. Tokens are taken a batch at
 * a time, which bounds the packed copies. */
static bool packed_gram_add(float *gram, const float *x, size_t tokens, size_t columns,
                            const Progress *progress, Error *error) {
    enum { BATCH = 1024 };
    PtqBf16Operand sides[2] = {{0}};
    PtqBf16Product product = {&sides[0], &sides[1],    gram,
                              columns,   .adds = true, .lower_only = true};
    bool ok = true;
    for (size_t first = 0; ok && first < tokens; first += BATCH) {
        size_t count = size_min(BATCH, tokens - first);
        ok = packed_reshape(&sides[0], (PtqBf16Shape){PTQ_LEFT, true, count, columns}, error) &&
             packed_reshape(&sides[1], (PtqBf16Shape){PTQ_RIGHT, false, count, columns}, error);
        if (ok)
            fill_operands(sides, COUNT_OF(sides), x + first * columns);
        ok = ok && packed_product(product, NULL, progress, error);
    }
    ptq_bf16_release(&sides[0]);
    ptq_bf16_release(&sides[1]);
    return ok;
}

bool gram_add(float *gram, const float *x, size_t tokens, size_t columns, Precision precision,
              const Progress *progress, Error *error) {
    if (precision == PRECISION_BF16)
        return packed_gram_add(gram, x, tokens, columns, progress, error);
    PtqProduct product = {.left = {x, columns, true},
                          .right = {x, columns, false},
                          .out = gram,
                          .out_stride = columns,
                          .rows = columns,
                          .columns = columns,
                          .depth = tokens,
                          .adds = true,
                          .lower_only = true};
    return run_tiles((Tiling){.whole = product}, progress, error);
}

bool gram_add_weighted(float *gram, const float *x, const float *weights, size_t tokens,
                       size_t columns, Precision precision, const Progress *progress,
                       Error *error) {
    AUTO_FREE float *scaled = memory_floats(tokens, columns, error);
    if (!scaled)
        return false;
#pragma omp parallel for
    for (size_t t = 0; t < tokens; t++) {
        float root = sqrtf(weights[t]);
        for (size_t c = 0; c < columns; c++)
            scaled[t * columns + c] = root * x[t * columns + c];
    }
    return gram_add(gram, scaled, tokens, columns, precision, progress, error);
}
