/* ptq_product under every kernel that this CPU runs, against sums in double. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "layer.h"
#include "ptq/product.h"

enum { GAP = 3 }; /* floats between rows, which no product may use or change */

static float *random_rows(size_t rows, size_t columns, float gap) {
    float *values = allocate(rows * (columns + GAP), sizeof *values);
    for (size_t i = 0; i < rows * (columns + GAP); i++)
        values[i] = i % (columns + GAP) < columns ? (float)(drand48() - 0.5) : gap;
    return values;
}

static PtqOperand random_operand(size_t rows, size_t columns, bool transposed) {
    size_t stored = transposed ? rows : columns;
    return (PtqOperand){random_rows(transposed ? columns : rows, stored, NAN), stored + GAP,
                        transposed};
}

static double entry(PtqOperand m, size_t row, size_t column) {
    return m.transposed ? m.values[column * m.stride + row] : m.values[row * m.stride + column];
}

static void check_entry(const PtqProduct *p, size_t row, size_t column, double before) {
    double sum = p->adds ? before : 0, size = fabs(sum);
    for (size_t k = 0; k < p->depth; k++) {
        sum += entry(p->left, row, k) * entry(p->right, k, column);
        size += fabs(entry(p->left, row, k) * entry(p->right, k, column));
    }
    assert_near(p->out[row * p->out_stride + column], sum, 8 * FLT_EPSILON * size);
}

static void check_product(size_t rows, size_t columns, size_t depth, unsigned form) {
    const float guard = 77;
    srand48(form);
    float *before = random_rows(rows, columns, guard);
    srand48(form);
    PtqProduct p = {.out = random_rows(rows, columns, guard),
                    .out_stride = columns + GAP,
                    .rows = rows,
                    .columns = columns,
                    .depth = depth,
                    .adds = form & 1,
                    .lower_only = form & 2};
    p.left = random_operand(rows, depth, form & 4);
    p.right = random_operand(depth, columns, form & 8);
    ptq_product(&p);
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < p.out_stride; column++)
            if (column >= columns)
                assert_near(p.out[row * p.out_stride + column], guard, 0);
            else if (!p.lower_only || column <= row)
                check_entry(&p, row, column, before[row * p.out_stride + column]);
    free((float *)p.left.values);
    free((float *)p.right.values);
    free(p.out);
    free(before);
}

/* Sizes around a tile, a strip, a panel, a group of panels and a block of depth. */
static void test_awkward_shapes(void **state) {
    (void)state;
    static const size_t shapes[][3] = {{1, 1, 1},     {6, 64, 4},   {7, 65, 5},   {49, 17, 769},
                                       {5, 195, 768}, {6, 16, 257}, {133, 131, 9}};
    for (size_t kernel = 0; use_kernel(kernel); kernel++)
        for (size_t i = 0; i < COUNT(shapes); i++)
            for (unsigned form = 0; form < 16; form++)
                check_product(shapes[i][0], shapes[i][1], shapes[i][2], form);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_awkward_shapes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
