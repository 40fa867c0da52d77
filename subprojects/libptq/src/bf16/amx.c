/* TDPBF16PS on all eight tile registers, each 16 rows of 64 bytes: four hold the quarters of a
 * square, and two the halves of each operand's block. */
#include <immintrin.h>

#include "bf16/pack_loops.h"

/* The intrinsics paste these into the instruction, so they cannot be an enum. */
#define TOP_LOW 0
#define TOP_HIGH 1
#define BOTTOM_LOW 2
#define BOTTOM_HIGH 3
#define TOP_ROWS 4
#define BOTTOM_ROWS 5
#define LOW_COLUMNS 6
#define HIGH_COLUMNS 7

#define HALF (BLOCK_SIDE / 2)

/* As LDTILECFG reads it. It is a constant because GCC tells its optimizer of only the first eight
 * bytes, and would drop stores to the others. */
static const _Alignas(64) struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} configuration = {.palette = 1,
                   .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                   .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

static void begin(void) {
    _tile_loadconfig(&configuration);
}

/* Tiles in use make each context switch save 8 KB more. */
static void end(void) {
    _tile_release();
}

static void multiply(const PtqBf16Square *square) {
    const size_t left_bytes = BLOCK_PAIRS * sizeof(uint32_t), right_bytes = 2 * left_bytes;
    const size_t out_bytes = square->out_stride * sizeof(float);
    float *top = square->out, *bottom = top + HALF * square->out_stride;
    /* GCC does not know that a tile load reads memory. */
    __asm__ volatile("" ::: "memory");
    if (square->adds) {
        _tile_loadd(TOP_LOW, top, out_bytes);
        _tile_loadd(TOP_HIGH, top + HALF, out_bytes);
        _tile_loadd(BOTTOM_LOW, bottom, out_bytes);
        _tile_loadd(BOTTOM_HIGH, bottom + HALF, out_bytes);
    } else {
        _tile_zero(TOP_LOW);
        _tile_zero(TOP_HIGH);
        _tile_zero(BOTTOM_LOW);
        _tile_zero(BOTTOM_HIGH);
    }
    /* The left panel serves the next square too, so the right one is loaded with the hint that
     * spares the first-level cache. Tile registers are not renamed: each load comes as late as it
     * can, when the register's last reader is furthest behind. */
    const uint32_t *left = square->left, *right = square->right;
    for (size_t to_go = square->blocks; to_go > 0; to_go--) {
        _tile_loadd(TOP_ROWS, left, left_bytes);
        _tile_stream_loadd(LOW_COLUMNS, right, right_bytes);
        _tile_dpbf16ps(TOP_LOW, TOP_ROWS, LOW_COLUMNS);
        _tile_stream_loadd(HIGH_COLUMNS, right + HALF, right_bytes);
        _tile_dpbf16ps(TOP_HIGH, TOP_ROWS, HIGH_COLUMNS);
        _tile_loadd(BOTTOM_ROWS, left + HALF * BLOCK_PAIRS, left_bytes);
        _tile_dpbf16ps(BOTTOM_LOW, BOTTOM_ROWS, LOW_COLUMNS);
        _tile_dpbf16ps(BOTTOM_HIGH, BOTTOM_ROWS, HIGH_COLUMNS);
        left += BLOCK_WORDS;
        right += BLOCK_WORDS;
    }
    _tile_stored(TOP_LOW, top, out_bytes);
    _tile_stored(TOP_HIGH, top + HALF, out_bytes);
    _tile_stored(BOTTOM_LOW, bottom, out_bytes);
    _tile_stored(BOTTOM_HIGH, bottom + HALF, out_bytes);
}

const PtqBf16Kernel ptq_bf16_amx = {"amx", pack, multiply, begin, end};
