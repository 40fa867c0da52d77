/* A kernel's trial before first use. Whole numbers this small are exact in BF16, and their sums in
 * F32, in any order. */
#include "bf16/kernel.h"

/* A whole block and an edge each way. */
enum { ROWS = 35, COLUMNS = 37, DEPTH = 70, START = 3 };

/* At a place along the operand's span, and one along its depth. */
static int entry(PtqSide side, size_t span, size_t depth) {
    return (int)((span * span * 7 + depth * (span + 11) + (size_t)side * depth * depth) % 61) - 30;
}

/* Each value is a little off, so that it must be rounded. */
static bool make_operand(PtqBf16Operand *operand, const PtqBf16Kernel *kernel, PtqSide side,
                         bool transposed) {
    size_t span = side == PTQ_LEFT ? ROWS : COLUMNS;
    bool rows_are_deep = ptq_rows_are_deep(side, transposed);
    size_t rows = rows_are_deep ? span : DEPTH, columns = rows_are_deep ? DEPTH : span;
    float values[COLUMNS * DEPTH];
    for (size_t r = 0; r < rows; r++)
        for (size_t c = 0; c < columns; c++)
            values[r * columns + c] =
                (float)(rows_are_deep ? entry(side, r, c) : entry(side, c, r)) * (1 - 0x1p-11F);
    if (!ptq_bf16_reshape(operand, kernel, (PtqBf16Shape){side, transposed, rows, columns}))
        return false;
    ptq_bf16_fill(operand, (PtqPiece){0, rows, 0, columns}, values, columns);
    return true;
}

static bool multiplies_exactly(const PtqBf16Operand *left, const PtqBf16Operand *right, bool adds) {
    float out[ROWS * COLUMNS];
    for (size_t i = 0; i < sizeof out / sizeof *out; i++)
        out[i] = START;
    PtqBf16Product product = {left, right, out, COLUMNS, .adds = adds};
    bool ok = ptq_bf16_product(&product, (PtqPiece){0, ROWS, 0, COLUMNS});
    for (size_t i = 0; ok && i < sizeof out / sizeof *out; i++) {
        int sum = adds ? START : 0;
        for (size_t k = 0; k < DEPTH; k++)
            sum += entry(PTQ_LEFT, i / COLUMNS, k) * entry(PTQ_RIGHT, i % COLUMNS, k);
        ok = out[i] == (float)sum;
    }
    return ok;
}

bool ptq_bf16_passes_trial(const PtqBf16Kernel *kernel) {
    PtqBf16Operand left = {0}, right = {0};
    bool ok = true;
    for (int round = 0; ok && round < 2; round++)
        ok = make_operand(&left, kernel, PTQ_LEFT, round) &&
             make_operand(&right, kernel, PTQ_RIGHT, !round) &&
             multiplies_exactly(&left, &right, round);
    ptq_bf16_release(&left);
    ptq_bf16_release(&right);
    return ok;
}
