#include <stdlib.h>
#include <string.h>

#include "bf16/kernel.h"
#include "support.h"

enum { CACHE_LINE = 64 };

static bool rows_are_deep(PtqBf16Shape shape) {
    return ptq_rows_are_deep(shape.side, shape.transposed);
}

/* Aligned by hand: before glibc 2.38, posix_memalign cannot reuse a freed block of the same size.
 */
bool ptq_bf16_reshape(PtqBf16Operand *operand, const PtqBf16Kernel *kernel, PtqBf16Shape shape) {
    size_t blocks = ptq_pieces(shape.rows, BLOCK_SIDE) * ptq_pieces(shape.columns, BLOCK_SIDE);
    if (blocks > operand->capacity) {
        ptq_bf16_release(operand);
        operand->memory = reallocarray(NULL, blocks + 1, BLOCK_WORDS * sizeof(uint32_t));
        if (!operand->memory)
            return false;
        operand->capacity = blocks;
        size_t gap = -(uintptr_t)operand->memory % CACHE_LINE;
        operand->words = (uint32_t *)operand->memory + gap / sizeof(uint32_t);
    }
    operand->kernel = kernel;
    operand->shape = shape;
    operand->span = rows_are_deep(shape) ? shape.rows : shape.columns;
    operand->depth = rows_are_deep(shape) ? shape.columns : shape.rows;
    return true;
}

void ptq_bf16_release(PtqBf16Operand *operand) {
    free(operand->memory);
    *operand = (PtqBf16Operand){0};
}

static void fill_block(const PtqBf16Operand *operand, PtqPiece piece, const float *values,
                       size_t stride) {
    PtqBf16Shape shape = operand->shape;
    uint32_t *block = rows_are_deep(shape) ? ptq_bf16_block(operand, piece.row, piece.column)
                                           : ptq_bf16_block(operand, piece.column, piece.row);
    if (piece.rows == BLOCK_SIDE && piece.columns == BLOCK_SIDE) {
        operand->kernel->pack(values, stride, shape.side, shape.transposed, block);
        return;
    }
    float whole[BLOCK_SIDE * BLOCK_SIDE] = {0};
    for (size_t r = 0; r < piece.rows; r++)
        memcpy(whole + r * BLOCK_SIDE, values + r * stride, piece.columns * sizeof *values);
    operand->kernel->pack(whole, BLOCK_SIDE, shape.side, shape.transposed, block);
}

void ptq_bf16_fill(const PtqBf16Operand *operand, PtqPiece piece, const float *values,
                   size_t stride) {
    for (size_t r = 0; r < piece.rows; r += BLOCK_SIDE)
        for (size_t c = 0; c < piece.columns; c += BLOCK_SIDE) {
            PtqPiece block = {piece.row + r, ptq_min(BLOCK_SIDE, piece.rows - r), piece.column + c,
                              ptq_min(BLOCK_SIDE, piece.columns - c)};
            fill_block(operand, block, values + r * stride + c, stride);
        }
}
