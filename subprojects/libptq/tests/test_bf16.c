/* The BF16 kernels against sums in double: those that this CPU runs, and on any CPU the x86 ones as
 * built on stand-ins for their instructions. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bf16/kernel.h"
#include "layer.h"
#include "ptq/runtime.h"
#include "support.h"

extern const PtqBf16Kernel stand_in_amx, stand_in_avx512;

enum { GAP = 3, GUARD = 77 }; /* floats between rows, which no product may use or change */

static const PtqBf16Kernel *kernels[5] = {&stand_in_amx, &stand_in_avx512};
static size_t kernel_count = 2;

static int find_kernels(void **state) {
    (void)state;
    static const char *const names[] = {"portable", "avx512bf16", "amx"};
    for (size_t i = 0; i < COUNT(names); i++) {
        setenv("PTQLENS_BF16_KERNEL", names[i], 1);
        if (strcmp(ptq_bf16_kernel_name(ptq_bf16_kernel()), names[i]) != 0)
            continue;
        kernels[kernel_count++] = ptq_bf16_kernel();
        print_message("this CPU runs the %s kernel\n", names[i]);
    }
    return kernel_count == 2;
}

/* To 8 significant bits, ties to even. */
static double rounded(double value) {
    int exponent;
    double fraction = frexp(value, &exponent);
    return ldexp(rint(fraction * 256), exponent - 8);
}

typedef struct {
    PtqBf16Operand packed;
    double *exact; /* [span, depth], rounded */
} Factor;

/* Filled in two pieces where it is wide enough. */
static Factor factor_new(const PtqBf16Kernel *kernel, PtqSide side, bool transposed, size_t span,
                         size_t depth) {
    bool by_span = side == PTQ_LEFT ? !transposed : transposed;
    size_t rows = by_span ? span : depth, columns = by_span ? depth : span, stride = columns + GAP;
    Factor factor = {.exact = allocate(span * depth, sizeof(double))};
    float *stored = allocate(rows * stride, sizeof *stored);
    for (size_t r = 0; r < rows; r++)
        for (size_t c = 0; c < stride; c++) {
            stored[r * stride + c] = c < columns ? (float)(drand48() - 0.5) : NAN;
            if (c < columns)
                factor.exact[by_span ? r * depth + c : c * depth + r] =
                    rounded(stored[r * stride + c]);
        }
    assert_true(
        ptq_bf16_reshape(&factor.packed, kernel, (PtqBf16Shape){side, transposed, rows, columns}));
    memset(factor.packed.words, 0xFF, factor.packed.capacity * BLOCK_WORDS * sizeof(uint32_t));
    size_t cut = ptq_min(columns, BLOCK_SIDE);
    ptq_bf16_fill(&factor.packed, (PtqPiece){0, rows, 0, cut}, stored, stride);
    ptq_bf16_fill(&factor.packed, (PtqPiece){0, rows, cut, columns - cut}, stored + cut, stride);
    free(stored);
    return factor;
}

static void factor_free(Factor *factor) {
    ptq_bf16_release(&factor->packed);
    free(factor->exact);
}

static float before(size_t row, size_t column) {
    return (float)((row * 5 + column * 3) % 7) - 3;
}

/* In square pieces of this side. The caller frees the result. */
static float *multiply(PtqBf16Product product, size_t side) {
    size_t rows = product.left->span, columns = product.right->span;
    size_t stride = product.out_stride = columns + GAP;
    product.out = allocate(rows * stride, sizeof(float));
    for (size_t i = 0; i < rows * stride; i++)
        product.out[i] = i % stride < columns ? before(i / stride, i % stride) : GUARD;
    for (size_t r = 0; r < rows; r += side)
        for (size_t c = 0; c < columns; c += side)
            assert_true(ptq_bf16_product(
                &product, (PtqPiece){r, ptq_min(side, rows - r), c, ptq_min(side, columns - c)}));
    return product.out;
}

static void check_sum(float found, double sum, const double *x, const double *y, size_t depth) {
    double size = fabs(sum);
    for (size_t k = 0; k < depth; k++) {
        sum += x[k] * y[k];
        size += fabs(x[k] * y[k]);
    }
    assert_near(found, sum, 8 * FLT_EPSILON * size);
}

static void check_form(const PtqBf16Kernel *kernel, const size_t shape[3], unsigned form) {
    size_t rows = shape[0], columns = shape[1], depth = shape[2], stride = columns + GAP;
    srand48(form);
    Factor left = factor_new(kernel, PTQ_LEFT, form & 4, rows, depth);
    Factor right = factor_new(kernel, PTQ_RIGHT, form & 8, columns, depth);
    PtqBf16Product product = {&left.packed, &right.packed, .adds = form & 1,
                              .lower_only = form & 2};
    float *out = multiply(product, 2 * BLOCK_SIDE);
    for (size_t i = 0; i < rows * stride; i++) {
        size_t r = i / stride, c = i % stride;
        if (c >= columns)
            assert_near(out[i], GUARD, 0);
        else if (!product.lower_only || c <= r)
            check_sum(out[i], product.adds ? before(r, c) : 0, left.exact + r * depth,
                      right.exact + c * depth, depth);
    }
    free(out);
    factor_free(&left);
    factor_free(&right);
}

/* Sizes around a pair, a band, a block, a piece and a part of the depth. An emulator gets each
 * setting of a form, but not each combination. */
static void test_awkward_shapes(void **state) {
    (void)state;
    static const size_t shapes[][3] = {{1, 1, 1},    {32, 32, 32}, {33, 31, 65},
                                       {9, 17, 513}, {97, 99, 3},  {7, 65, 34}};
    for (size_t kernel = 0; kernel < kernel_count; kernel++)
        for (size_t i = 0; i < COUNT(shapes); i++)
            for (unsigned form = 0; form < 16; form += is_emulated() ? 15 : 1)
                check_form(kernels[kernel], shapes[i], form);
}

static void test_no_bit_depends_on_the_cut(void **state) {
    (void)state;
    const size_t rows = 41, columns = 35, depth = 530;
    for (size_t i = 0; i < kernel_count; i++) {
        if (ptq_bf16_may_use_blas(kernels[i]))
            continue;
        Factor left = factor_new(kernels[i], PTQ_LEFT, false, rows, depth);
        Factor right = factor_new(kernels[i], PTQ_RIGHT, true, columns, depth);
        PtqBf16Product product = {&left.packed, &right.packed, .adds = true};
        float *whole = multiply(product, 2 * BLOCK_SIDE), *cut = multiply(product, BLOCK_SIDE);
        assert_memory_equal(whole, cut, rows * (columns + GAP) * sizeof *whole);
        free(whole);
        free(cut);
        factor_free(&left);
        factor_free(&right);
    }
}

static void test_rounding(void **state) {
    (void)state;
    static const uint32_t cases[][2] = {
        {0x3F808000, 0x3F80}, {0x3F818000, 0x3F82}, /* ties */
        {0x3F808001, 0x3F81}, {0xBF817FFF, 0xBF81}, /* beside them */
        {0x007FFFFF, 0x0000}, {0x00800000, 0x0080}, /* subnormal, and normal */
        {0x7F7FFFFF, 0x7F80}, {0xFF800000, 0xFF80}, /* infinite */
        {0x7F800001, 0x7FC0}, {0xFFFFFFFF, 0x7FC0}, /* NaN, which a carry would lose */
    };
    float values[COUNT(cases)];
    for (size_t i = 0; i < COUNT(cases); i++)
        memcpy(&values[i], &cases[i][0], sizeof(float));
    PtqBf16Operand row = {0};
    for (size_t kernel = 0; kernel < kernel_count; kernel++) {
        assert_true(ptq_bf16_reshape(&row, kernels[kernel],
                                     (PtqBf16Shape){PTQ_LEFT, false, 1, COUNT(cases)}));
        ptq_bf16_fill(&row, (PtqPiece){0, 1, 0, COUNT(cases)}, values, COUNT(cases));
        for (size_t i = 0; i < COUNT(cases); i++)
            assert_int_equal(row.words[i / 2] >> i % 2 * 16 & 0xFFFF, cases[i][1]);
    }
    ptq_bf16_release(&row);
}

static void multiply_without_adding(const PtqBf16Square *square) {
    PtqBf16Square changed = *square;
    changed.adds = false;
    stand_in_avx512.multiply(&changed);
}

static void pack_with_swapped_halves(const float *values, size_t stride, PtqSide side,
                                     bool transposed, uint32_t *block) {
    stand_in_avx512.pack(values, stride, side, transposed, block);
    for (size_t i = 0; side == PTQ_RIGHT && i < BLOCK_WORDS; i++)
        block[i] = block[i] << 16 | block[i] >> 16;
}

static void test_the_trial_passes_only_what_is_right(void **state) {
    (void)state;
    for (size_t i = 0; i < kernel_count; i++)
        assert_true(ptq_bf16_passes_trial(kernels[i]));
    PtqBf16Kernel forgetful = stand_in_avx512, swapping = stand_in_avx512;
    forgetful.multiply = multiply_without_adding;
    swapping.pack = pack_with_swapped_halves;
    assert_false(ptq_bf16_passes_trial(&forgetful));
    assert_false(ptq_bf16_passes_trial(&swapping));
}

static void test_the_choice(void **state) {
    (void)state;
    setenv("PTQLENS_BF16_KERNEL", "portable", 1);
    assert_true(ptq_bf16_is_preferred());
    setenv("PTQLENS_BF16_KERNEL", "none", 1);
    assert_null(ptq_bf16_kernel());
    assert_false(ptq_bf16_is_preferred());
    unsetenv("PTQLENS_BF16_KERNEL");
    assert_ptr_not_equal(ptq_bf16_kernel(), &ptq_bf16_portable);
    setenv("PTQLENS_KERNEL", "portable", 1);
    assert_null(ptq_bf16_kernel());
    unsetenv("PTQLENS_KERNEL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_awkward_shapes),
        cmocka_unit_test(test_no_bit_depends_on_the_cut),
        cmocka_unit_test(test_rounding),
        cmocka_unit_test(test_the_trial_passes_only_what_is_right),
        cmocka_unit_test(test_the_choice),
    };
    return cmocka_run_group_tests(tests, find_kernels, NULL);
}
