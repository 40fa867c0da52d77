/* BF16's rounding on any CPU, and none of its speed: the packed operands are widened again for the
 * F32 product. */
#include <stdlib.h>

#include "bf16/pack_loops.h"
#include "ptq/product.h"
#include "support.h"

static inline float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To [32, blocks · 32] */
static void widen_left(const uint32_t *panel, size_t blocks, float *restrict out) {
    for (size_t r = 0; r < BLOCK_SIDE; r++)
        for (size_t block = 0; block < blocks; block++, out += BLOCK_SIDE) {
            const uint32_t *words = panel + block * BLOCK_WORDS + r * BLOCK_PAIRS;
            for (size_t pair = 0; pair < BLOCK_PAIRS; pair++) {
                out[2 * pair] = float_of(words[pair] << 16);
                out[2 * pair + 1] = float_of(words[pair] & 0xFFFF0000);
            }
        }
}

/* To 32 columns of [blocks · 32, stride] */
static void widen_right(const uint32_t *panel, size_t blocks, float *restrict out, size_t stride) {
    for (size_t pair = 0; pair < blocks * BLOCK_PAIRS; pair++, panel += BLOCK_SIDE) {
        for (size_t c = 0; c < BLOCK_SIDE; c++)
            out[2 * pair * stride + c] = float_of(panel[c] << 16);
        for (size_t c = 0; c < BLOCK_SIDE; c++)
            out[(2 * pair + 1) * stride + c] = float_of(panel[c] & 0xFFFF0000);
    }
}

bool ptq_bf16_multiply_widened(const PtqBf16Product *product, PtqPiece piece, size_t depth,
                               size_t blocks) {
    size_t rows = ptq_pieces(piece.rows, BLOCK_SIDE) * BLOCK_SIDE;
    size_t columns = ptq_pieces(piece.columns, BLOCK_SIDE) * BLOCK_SIDE;
    size_t length = blocks * BLOCK_SIDE;
    float *left = malloc((rows + columns) * length * sizeof *left);
    if (!left)
        return false;
    float *right = left + rows * length;
    for (size_t r = 0; r < rows; r += BLOCK_SIDE)
        widen_left(ptq_bf16_block(product->left, piece.row + r, depth), blocks, left + r * length);
    for (size_t c = 0; c < columns; c += BLOCK_SIDE)
        widen_right(ptq_bf16_block(product->right, piece.column + c, depth), blocks, right + c,
                    columns);
    ptq_product(&(PtqProduct){.left = {left, length, false},
                              .right = {right, columns, false},
                              .out = product->out + piece.row * product->out_stride + piece.column,
                              .out_stride = product->out_stride,
                              .rows = piece.rows,
                              .columns = piece.columns,
                              .depth = length,
                              .adds = product->adds || depth > 0,
                              .lower_only = product->lower_only && piece.column >= piece.row});
    free(left);
    return true;
}

const PtqBf16Kernel ptq_bf16_portable = {.name = "portable", .pack = pack};
