/* The depth is taken in parts that depend on nothing else, so each entry is summed in one order.
 * For each part, the piece's right panels stay in the second-level cache, and a left panel in the
 * first while it meets them all. */
#include <string.h>

#include "bf16/kernel.h"
#include "support.h"

enum { MOST_BLOCKS = 16 }; /* of a part: 32 KB of a panel */

static void multiply_edge(const PtqBf16Kernel *kernel, const PtqBf16Square *edge, size_t columns) {
    _Alignas(64) float sums[BLOCK_SIDE * BLOCK_SIDE] = {0};
    PtqBf16Square whole = *edge;
    whole.out = sums;
    whole.out_stride = BLOCK_SIDE;
    for (size_t r = 0; edge->adds && r < edge->rows; r++)
        memcpy(sums + r * BLOCK_SIDE, edge->out + r * edge->out_stride, columns * sizeof *sums);
    kernel->multiply(&whole);
    for (size_t r = 0; r < edge->rows; r++)
        memcpy(edge->out + r * edge->out_stride, sums + r * BLOCK_SIDE, columns * sizeof *sums);
}

/* The sums of a later square, which lie in rows too far apart for the processor to foresee. */
static inline __attribute__((always_inline)) void prefetch_sums(const float *out, size_t stride,
                                                                size_t rows) {
    for (size_t r = 0; r < rows; r++, out += stride) {
        __builtin_prefetch(out, 1, 2);
        __builtin_prefetch(out + BLOCK_SIDE / 2, 1, 2);
        __builtin_prefetch(out + BLOCK_SIDE - 1, 1, 2);
    }
}

static void multiply_part(const PtqBf16Product *product, PtqPiece piece, size_t depth,
                          size_t blocks) {
    const PtqBf16Kernel *kernel = product->left->kernel;
    size_t stride = product->out_stride, last_row = piece.row + piece.rows;
    PtqBf16Square square = {
        .blocks = blocks, .out_stride = stride, .adds = product->adds || depth > 0};
    for (size_t row = piece.row; row < last_row; row += BLOCK_SIDE) {
        square.left = ptq_bf16_block(product->left, row, depth);
        square.rows = ptq_min(BLOCK_SIDE, last_row - row);
        size_t end = piece.column + piece.columns;
        if (product->lower_only)
            end = ptq_min(end, row + square.rows);
        for (size_t column = piece.column; column < end; column += BLOCK_SIDE) {
            square.right = ptq_bf16_block(product->right, column, depth);
            square.out = product->out + row * stride + column;
            if (column + BLOCK_SIDE < end)
                prefetch_sums(square.out + BLOCK_SIDE, stride, square.rows);
            else if (row + BLOCK_SIDE < last_row)
                prefetch_sums(product->out + (row + BLOCK_SIDE) * stride + piece.column, stride,
                              ptq_min(BLOCK_SIDE, last_row - row - BLOCK_SIDE));
            if (square.rows == BLOCK_SIDE && column + BLOCK_SIDE <= end)
                kernel->multiply(&square);
            else
                multiply_edge(kernel, &square, ptq_min(BLOCK_SIDE, end - column));
        }
    }
}

bool ptq_bf16_product(const PtqBf16Product *product, PtqPiece piece) {
    const PtqBf16Kernel *kernel = product->left->kernel;
    size_t all = ptq_pieces(product->left->depth, BLOCK_SIDE);
    size_t step = ptq_pieces(all, ptq_pieces(all, MOST_BLOCKS));
    bool ok = true;
    if (kernel->begin)
        kernel->begin();
    for (size_t first = 0; ok && first < all; first += step) {
        size_t blocks = ptq_min(step, all - first);
        if (kernel->multiply)
            multiply_part(product, piece, first * BLOCK_SIDE, blocks);
        else
            ok = ptq_bf16_multiply_widened(product, piece, first * BLOCK_SIDE, blocks);
    }
    if (kernel->end)
        kernel->end();
    return ok;
}

bool ptq_bf16_may_use_blas(const PtqBf16Kernel *kernel) {
    return !kernel->multiply;
}
