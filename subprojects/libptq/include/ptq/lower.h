/* A symmetric matrix as its lower triangle, row after row: half the bytes of the square. */
#pragma once

#include <stddef.h>

static inline size_t ptq_lower_count(size_t side) {
    return side * (side + 1) / 2;
}

/* Of an entry in either half. */
static inline size_t ptq_lower_index(size_t row, size_t column) {
    return row > column ? ptq_lower_count(row) + column : ptq_lower_count(column) + row;
}

/* Fills `lower` with `scale` times the lower triangle of square[side, side]. */
void ptq_lower_pack(const float *square, size_t side, float scale, float *lower);
