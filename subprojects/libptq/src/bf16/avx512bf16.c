/* VDPBF16PS on bands of 8 rows. Their 16 sums cover its latency on two pipes, and each step loads
 * 10 vectors for 16 instructions. */
#include <immintrin.h>

#include "bf16/pack_loops.h"

enum { BAND = 8, WIDTH = 16 };

/* Unrolled, so that the sums live in registers. */
#define EACH_ROW(r) _Pragma("GCC unroll 8") for (size_t r = 0; (r) < BAND; (r)++)

static void multiply_band(const PtqBf16Square *square, size_t first_row) {
    const uint32_t *left = square->left + first_row * BLOCK_PAIRS, *right = square->right;
    __m512 low[BAND], high[BAND];
    EACH_ROW(r) {
        low[r] = high[r] = _mm512_setzero_ps();
    }
    for (size_t block = 0; block < square->blocks; block++, left += BLOCK_WORDS) {
#pragma GCC unroll 2
        for (size_t pair = 0; pair < BLOCK_PAIRS; pair++, right += BLOCK_SIDE) {
            __m512bh low_columns = (__m512bh)_mm512_load_si512(right);
            __m512bh high_columns = (__m512bh)_mm512_load_si512(right + WIDTH);
            EACH_ROW(r) {
                __m512bh factors = (__m512bh)_mm512_set1_epi32((int)left[r * BLOCK_PAIRS + pair]);
                low[r] = _mm512_dpbf16_ps(low[r], low_columns, factors);
                high[r] = _mm512_dpbf16_ps(high[r], high_columns, factors);
            }
        }
    }
    size_t stride = square->out_stride;
    float *out = square->out + first_row * stride;
    bool adds = square->adds;
    EACH_ROW(r) {
        float *row = out + r * stride;
        if (adds) {
            low[r] += _mm512_loadu_ps(row);
            high[r] += _mm512_loadu_ps(row + WIDTH);
        }
        _mm512_storeu_ps(row, low[r]);
        _mm512_storeu_ps(row + WIDTH, high[r]);
    }
}

static void multiply(const PtqBf16Square *square) {
    for (size_t row = 0; row < square->rows; row += BAND)
        multiply_band(square, row);
}

const PtqBf16Kernel ptq_bf16_avx512 = {.name = "avx512bf16", .pack = pack, .multiply = multiply};
