/* The intrinsics of the BF16 kernels in plain C, after the operations that Intel's Intrinsics Guide
 * gives for them. Where an instruction would fault, its stand-in aborts. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier)

typedef float __m512 __attribute__((vector_size(64)));
typedef int32_t __m512i __attribute__((vector_size(64)));
typedef uint16_t __m512bh __attribute__((vector_size(64)));

static inline void fault_unless(bool is_allowed) {
    if (!is_allowed)
        abort();
}

static inline float flushed(float value) {
    return fabsf(value) < 0x1p-126F ? copysignf(0, value) : value;
}

/* Subnormals count as 0, going in and coming out. The product of two BF16 values is exact. */
static inline float add_bf16_product(float sum, uint16_t a, uint16_t b) {
    uint32_t bits[2] = {(uint32_t)a << 16, (uint32_t)b << 16};
    float factors[2];
    memcpy(factors, bits, sizeof factors);
    return flushed(flushed(sum) + flushed(factors[0]) * flushed(factors[1]));
}

static inline __m512 _mm512_setzero_ps(void) {
    return (__m512){0};
}

static inline __m512i _mm512_set1_epi32(int value) {
    return (__m512i){0} + value;
}

static inline __m512i _mm512_load_si512(const void *from) {
    fault_unless((uintptr_t)from % 64 == 0);
    __m512i vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

static inline __m512 _mm512_loadu_ps(const void *from) {
    __m512 vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

static inline void _mm512_storeu_ps(void *to, __m512 vector) {
    memcpy(to, &vector, sizeof vector);
}

/* The odd pair comes first. */
static __attribute__((noinline, unused)) __m512 _mm512_dpbf16_ps(__m512 sums, __m512bh a,
                                                                 __m512bh b) {
    for (int j = 0; j < 16; j++) {
        sums[j] = add_bf16_product(sums[j], a[2 * j + 1], b[2 * j + 1]);
        sums[j] = add_bf16_product(sums[j], a[2 * j], b[2 * j]);
    }
    return sums;
}

/* A register that is not configured has no rows. */
typedef struct {
    size_t rows, row_bytes;
    union {
        float floats[16];
        uint16_t halves[32];
    } row[16];
} TileRegister;

static inline TileRegister *tile_registers(void) {
    static _Thread_local TileRegister registers[8];
    return registers;
}

static inline TileRegister *configured_tile(int number) {
    fault_unless(number >= 0 && number < 8 && tile_registers()[number].rows > 0);
    return &tile_registers()[number];
}

static inline void _tile_release(void) {
    memset(tile_registers(), 0, 8 * sizeof(TileRegister));
}

/* Byte 0 is the palette, 16 to 31 hold eight 16-bit widths, and 48 to 55 the rows. With palette 1,
 * all others are 0. */
static inline void _tile_loadconfig(const void *configuration) {
    const uint8_t *bytes = configuration;
    fault_unless(bytes[0] == 1);
    for (int i = 1; i < 64; i++)
        fault_unless(bytes[i] == 0 || (i >= 16 && i < 32) || (i >= 48 && i < 56));
    _tile_release();
    for (int i = 0; i < 8; i++) {
        TileRegister *tile = &tile_registers()[i];
        tile->row_bytes = bytes[16 + 2 * i] | bytes[17 + 2 * i] << 8;
        tile->rows = bytes[48 + i];
        fault_unless(tile->row_bytes <= 64 && tile->rows <= 16 && !tile->rows == !tile->row_bytes);
    }
}

static inline void _tile_zero(int number) {
    TileRegister *tile = configured_tile(number);
    memset(tile->row, 0, sizeof tile->row);
}

static inline void _tile_loadd(int number, const void *base, size_t stride) {
    TileRegister *tile = configured_tile(number);
    _tile_zero(number);
    for (size_t r = 0; r < tile->rows; r++)
        memcpy(&tile->row[r], (const char *)base + r * stride, tile->row_bytes);
}

#define _tile_stream_loadd _tile_loadd

static inline void _tile_stored(int number, void *base, size_t stride) {
    const TileRegister *tile = configured_tile(number);
    for (size_t r = 0; r < tile->rows; r++)
        memcpy((char *)base + r * stride, &tile->row[r], tile->row_bytes);
}

static inline void _tile_dpbf16ps(int to, int first, int second) {
    TileRegister *sums = configured_tile(to);
    const TileRegister *a = configured_tile(first), *b = configured_tile(second);
    fault_unless(to != first && to != second && first != second);
    fault_unless(sums->rows == a->rows && sums->row_bytes == b->row_bytes &&
                 a->row_bytes == 4 * b->rows);
    for (size_t m = 0; m < sums->rows; m++)
        for (size_t k = 0; k < a->row_bytes / 4; k++)
            for (size_t n = 0; n < sums->row_bytes / 4; n++) {
                float *sum = &sums->row[m].floats[n];
                const uint16_t *x = a->row[m].halves + 2 * k, *y = b->row[k].halves + 2 * n;
                *sum = add_bf16_product(add_bf16_product(*sum, x[0], y[0]), x[1], y[1]);
            }
}

// NOLINTEND(bugprone-reserved-identifier)
