/* Packing and multiplying for ptq_product; x86 only. */
#pragma once

#include <string.h>
#include <xmmintrin.h>

#include "kernels/vector.h"

_Static_assert(PRODUCT_DEPTH <= PTQ_MOST_PRODUCT_DEPTH, "the panels must fit their room");

enum { LINE = 16 }; /* floats in a cache line */

/* Without it GCC loads all of a step's factors first, and the sums no longer fit the registers. */
#define KEEP_IN_ORDER(sum, factor) __asm__ volatile("" : "+v"(sum) : "v"(factor) : "memory")

static void copy_rows(const float *source, size_t stride, size_t rows, size_t columns, float *out,
                      size_t out_stride) {
    enum { AHEAD = 12 }; /* rows; the processor does not follow a stride across pages by itself */
    for (size_t r = 0; r < rows; r++, source += stride, out += out_stride) {
        size_t v = 0;
        for (; (v + 1) * WIDTH <= columns; v++) {
            if (r + AHEAD < rows)
                __builtin_prefetch(source + AHEAD * stride + v * WIDTH);
            store(out, v, load(source, v));
        }
        for (size_t c = v * WIDTH; c < columns; c++)
            out[c] = source[c];
    }
}

static void transpose_rows(const float *source, size_t stride, size_t rows, size_t columns,
                           float *panel) {
    enum { SIDE = 4 };
    /* A cache line of the panel is filled at a time. */
    size_t whole_rows = rows - rows % LINE, whole_columns = columns - columns % SIDE;
    for (size_t band = 0; band < whole_rows; band += LINE)
        for (size_t c = 0; c < whole_columns; c += SIDE)
            for (size_t r = band; r < band + LINE; r += SIDE) {
                __m128 square[SIDE];
                for (size_t i = 0; i < SIDE; i++)
                    square[i] = _mm_loadu_ps(source + (r + i) * stride + c);
                _MM_TRANSPOSE4_PS(square[0], square[1], square[2], square[3]);
                for (size_t i = 0; i < SIDE; i++)
                    _mm_storeu_ps(panel + (c + i) * LANES + r, square[i]);
            }
    for (size_t r = 0; r < rows; r++)
        for (size_t c = r < whole_rows ? whole_columns : 0; c < columns; c++)
            panel[c * LANES + r] = source[r * stride + c];
}

/* Writes all PTQ_TILE rows and LANES columns of `out`; rows past the last repeat it. */
static void multiply_whole_tile(const PtqProductTile *tile, float *out, size_t out_stride) {
    enum { PANEL_AHEAD = 8 };
    const float *rows[PTQ_TILE], *panel = tile->panel;
    Floats sums[PTQ_TILE][VECTORS];
    EACH_COLUMN(r) {
        rows[r] = tile->left + (r < tile->rows ? r : tile->rows - 1) * tile->row_stride;
        EACH_VECTOR(v) {
            sums[r][v] = splat(0);
            __builtin_prefetch(out + r * out_stride + v * WIDTH, 1, 2);
        }
    }
    size_t stride = tile->depth_stride, end = tile->depth * stride;
#pragma GCC unroll 2
    for (size_t at = 0; at != end; at += stride, panel += LANES) {
        Floats right[VECTORS];
        EACH_VECTOR(v) {
            right[v] = load(panel, v);
            if (v * WIDTH % LINE == 0)
                __builtin_prefetch(panel + PANEL_AHEAD * LANES + v * WIDTH);
        }
        EACH_COLUMN(r) {
            Floats factor = splat(rows[r][at]);
            EACH_VECTOR(v) {
                sums[r][v] = MULTIPLY_ADD(right[v], factor, sums[r][v]);
                KEEP_IN_ORDER(sums[r][v], factor);
            }
        }
    }
    bool adds = tile->adds;
    EACH_COLUMN(r) {
        float *row = out + r * out_stride;
        EACH_VECTOR(v) {
            if (adds)
                sums[r][v] += load(row, v);
            store(row, v, sums[r][v]);
        }
    }
}

static void multiply_tile(const PtqProductTile *tile) {
    if (tile->rows == PTQ_TILE && tile->columns == LANES) {
        multiply_whole_tile(tile, tile->out, tile->out_stride);
        return;
    }
    float whole[PTQ_TILE][LANES] = {{0}};
    for (size_t r = 0; tile->adds && r < tile->rows; r++)
        memcpy(whole[r], tile->out + r * tile->out_stride, tile->columns * sizeof(float));
    multiply_whole_tile(tile, whole[0], LANES);
    for (size_t r = 0; r < tile->rows; r++)
        memcpy(tile->out + r * tile->out_stride, whole[r], tile->columns * sizeof(float));
}
