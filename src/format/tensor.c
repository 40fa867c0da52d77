#include "format/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/vector.h"

enum { CHUNK = 1 << 16, TILE = 32 };

bool tensor_check_float(const Tensor *tensor, Error *error) {
    if (tensor->dtype != DTYPE_OTHER)
        return true;
    return error_set(error, "%s: tensor %s is %s; only F32, F16 and BF16 can be read", tensor->file,
                     tensor->name, tensor->dtype_name);
}

int tensor_bits(const Tensor *tensor) {
    return tensor->dtype == DTYPE_F32 ? 32 : 16;
}

INLINE uint32_t read_half(const unsigned char *bytes, size_t index) {
    uint16_t bits;
    memcpy(&bits, bytes + 2 * index, sizeof bits);
    return bits;
}

VECTORIZED static void widen_bf16(const unsigned char *bytes, size_t count, float *restrict out) {
    for (size_t i = 0; i < count; i++)
        out[i] = float_from_bits(read_half(bytes, i) << 16);
}

VECTORIZED static void widen_f16(const unsigned char *bytes, size_t count, float *restrict out) {
    for (size_t i = 0; i < count; i++) {
        uint32_t half = read_half(bytes, i), magnitude = half & 0x7FFF;
        uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7C00 ? 224u : 112u) << 23);
        uint32_t subnormal = float_to_bits((float)(int32_t)magnitude * 0x1p-24f);
        out[i] = float_from_bits((magnitude < 0x400 ? subnormal : normal) | (half & 0x8000) << 16);
    }
}

void tensor_widen(const Tensor *tensor, size_t first, size_t count, float *out) {
    if (tensor->dtype == DTYPE_F32)
        memcpy(out, tensor->data + 4 * first, 4 * count);
    else if (tensor->dtype == DTYPE_BF16)
        widen_bf16(tensor->data + 2 * first, count, out);
    else
        widen_f16(tensor->data + 2 * first, count, out);
}

VECTORIZED static bool any_not_finite(const float *values, size_t count) {
    uint32_t found = 0;
    for (size_t i = 0; i < count; i++)
        found |= (float_to_bits(values[i]) & 0x7F800000) == 0x7F800000;
    return found;
}

size_t floats_find_not_finite(const float *values, size_t count) {
    if (!any_not_finite(values, count))
        return count;
    size_t index = 0;
    while (isfinite(values[index]))
        index++;
    return index;
}

static void widen_transposed(const Tensor *tensor, float *out) {
    size_t rows = tensor->shape[0], columns = tensor->shape[1];
#pragma omp parallel for
    for (size_t column = 0; column < columns; column += TILE) {
        size_t width = size_min(TILE, columns - column);
        for (size_t row = 0; row < rows; row += TILE) {
            size_t height = size_min(TILE, rows - row);
            float tile[TILE][TILE];
            for (size_t r = 0; r < height; r++)
                tensor_widen(tensor, (row + r) * columns + column, width, tile[r]);
            for (size_t c = 0; c < width; c++)
                for (size_t r = 0; r < height; r++)
                    out[(column + c) * rows + row + r] = tile[r][c];
        }
    }
}

float *tensor_load(const Tensor *tensor, bool transpose, Error *error) {
    size_t count = tensor->elements;
    float *values = tensor_check_float(tensor, error) ? memory_floats(count, 1, error) : NULL;
    if (!values)
        return NULL;
    if (transpose) {
        widen_transposed(tensor, values);
    } else {
#pragma omp parallel for if (count > CHUNK)
        for (size_t first = 0; first < count; first += CHUNK)
            tensor_widen(tensor, first, size_min(CHUNK, count - first), values + first);
    }
    size_t bad = floats_find_not_finite(values, count);
    if (bad == count)
        return values;
    size_t columns = tensor->rank == 2 ? tensor->shape[transpose ? 0 : 1] : count;
    error_set(error, "%s holds %s at [%zu, %zu] (in %s)", tensor->name,
              isnan(values[bad]) ? "NaN" : "infinity", bad / columns, bad % columns, tensor->file);
    free(values);
    return NULL;
}
