/* The large cache entries: H, Fisher's H and G, each as its lower triangle. */
#pragma once

#include "calibrate/stream.h"

typedef enum { MATRIX_HESSIAN, MATRIX_FISHER, MATRIX_COUPLING } MatrixKind;

/* `owner` tells apart the matrices of one kind in a stage. */
EntryName matrix_name(size_t stage, MatrixKind kind, const char *owner, ...) PRINTF_LIKE(3);
size_t matrix_size(size_t side);

/* Keeps `scale` times the lower triangle of square[side, side]. */
bool matrix_keep(const Stream *stream, EntryName name, const float *square, size_t side,
                 float scale, Error *error);

/* Removes those of every other block. */
bool matrices_keep_only(const Stream *stream, size_t stage, Error *error);
