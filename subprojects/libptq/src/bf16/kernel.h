/* The layout of BF16 operands, and what each instruction set supplies.
 *
 * A word holds two neighbours along the depth, the earlier in its low half. A block covers 32 of
 * the depth: it is [32 rows, 16 words] of a left operand, and [16 words, 32 columns] of a right
 * one, with zeros beyond the matrix. A panel is the blocks of 32 rows or columns, by depth. */
#pragma once

#include "ptq/bf16.h"

#define BLOCK_SIDE ((size_t)PTQ_BF16_BLOCK)
#define BLOCK_PAIRS (BLOCK_SIDE / 2)
#define BLOCK_WORDS (BLOCK_SIDE * BLOCK_PAIRS)

/* out[32, 32] from as many blocks of two panels. All of `out` may be read and written, but only its
 * first `rows` matter. */
typedef struct {
    const uint32_t *left, *right;
    size_t blocks, rows;
    float *out;
    size_t out_stride;
    bool adds;
} PtqBf16Square;

struct PtqBf16Kernel {
    const char *name;
    /* One block, from 32 stored rows of 32 values. */
    void (*pack)(const float *values, size_t stride, PtqSide side, bool transposed,
                 uint32_t *block);
    /* NULL for the kernel that widens its operands again. */
    void (*multiply)(const PtqBf16Square *square);
    /* Optional: around a thread's calls of `multiply`. */
    void (*begin)(void), (*end)(void);
};

extern const PtqBf16Kernel ptq_bf16_portable, ptq_bf16_avx512, ptq_bf16_amx;

/* Whether a stored row runs along the depth. */
static inline bool ptq_rows_are_deep(PtqSide side, bool transposed) {
    return (side == PTQ_LEFT) != transposed;
}

/* The block that holds this place along the operand's span, and this one along its depth. */
static inline uint32_t *ptq_bf16_block(const PtqBf16Operand *operand, size_t span, size_t depth) {
    size_t panel_blocks = (operand->depth + BLOCK_SIDE - 1) / BLOCK_SIDE;
    return operand->words + (span / BLOCK_SIDE * panel_blocks + depth / BLOCK_SIDE) * BLOCK_WORDS;
}

/* The portable kernel's product of `blocks` blocks, from `depth` on. */
bool ptq_bf16_multiply_widened(const PtqBf16Product *product, PtqPiece piece, size_t depth,
                               size_t blocks);
