#include "ptq/lower.h"

void ptq_lower_pack(const float *square, size_t side, float scale, float *lower) {
#pragma omp parallel for schedule(dynamic, 64)
    for (size_t row = 0; row < side; row++)
        for (size_t column = 0; column <= row; column++)
            lower[ptq_lower_count(row) + column] = square[row * side + column] * scale;
}
