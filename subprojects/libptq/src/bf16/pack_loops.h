/* A kernel's `pack`, in plain loops that the compiler vectorises for each instruction set. */
#pragma once

#include <string.h>

#include "bf16/kernel.h"

/* The BF16 value is the high half. */
static inline uint32_t round_to_bf16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    int32_t magnitude = (int32_t)(bits & 0x7FFFFFFF);
    uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
    rounded = magnitude < 0x00800000 ? 0 : rounded;
    return magnitude > 0x7F800000 ? 0x7FC00000 : rounded;
}

static inline uint32_t pair_of(float earlier, float later) {
    return round_to_bf16(earlier) >> 16 | (round_to_bf16(later) & 0xFFFF0000);
}

/* The processor does not follow 32 rows at once by itself. */
static inline void prefetch_later_block(const float *row) {
    __builtin_prefetch(row + 2 * BLOCK_SIDE, 0, 2);
    __builtin_prefetch(row + 2 * BLOCK_SIDE + BLOCK_SIDE / 2, 0, 2);
}

/* To [32, 16] */
static void pair_within_rows(const float *values, size_t stride, uint32_t *restrict words) {
    for (size_t r = 0; r < BLOCK_SIDE; r++, values += stride, words += BLOCK_PAIRS) {
        prefetch_later_block(values);
        for (size_t pair = 0; pair < BLOCK_PAIRS; pair++)
            words[pair] = pair_of(values[2 * pair], values[2 * pair + 1]);
    }
}

/* To [16, 32] */
static void pair_across_rows(const float *values, size_t stride, uint32_t *restrict words) {
    for (size_t pair = 0; pair < BLOCK_PAIRS; pair++, values += 2 * stride, words += BLOCK_SIDE) {
        prefetch_later_block(values);
        prefetch_later_block(values + stride);
        for (size_t c = 0; c < BLOCK_SIDE; c++)
            words[c] = pair_of(values[c], values[stride + c]);
    }
}

/* Interleaves the two halves, which rotates the bits of each word's index by one. So n riffles
 * transpose a block of 2ⁿ rows. */
static void riffle(const uint32_t *restrict words, uint32_t *restrict out) {
    for (size_t i = 0; i < BLOCK_WORDS / 2; i++) {
        out[2 * i] = words[i];
        out[2 * i + 1] = words[BLOCK_WORDS / 2 + i];
    }
}

static void pack(const float *values, size_t stride, PtqSide side, bool transposed,
                 uint32_t *block) {
    _Alignas(64) uint32_t scratch[2][BLOCK_WORDS];
    bool rows_are_deep = ptq_rows_are_deep(side, transposed);
    uint32_t *paired = transposed ? scratch[0] : block;
    if (rows_are_deep)
        pair_within_rows(values, stride, paired);
    else
        pair_across_rows(values, stride, paired);
    size_t riffles = !transposed ? 0 : rows_are_deep ? 5 : 4;
    for (size_t i = 1; i <= riffles; i++)
        riffle(scratch[(i - 1) % 2], i == riffles ? block : scratch[i % 2]);
}
