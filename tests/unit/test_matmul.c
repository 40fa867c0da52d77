/* BF16 products as they are cut into tiles, under the portable kernel and under this CPU's own. */
#include "support.h"

#include <float.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "format/tensor.h"
#include "forward/loaded_linear.h"

/* Several tiles each way, and several pieces of the weights. */
enum { TOKENS = 523, INPUTS = 41, OUTPUTS = 803 };

static bool use_kernel(size_t index) {
    setenv("PTQLENS_BF16_KERNEL", index == 0 ? "portable" : "", true);
    return index < 2 && ptq_bf16_kernel();
}

static float *waves(size_t count, float step) {
    Error error;
    float *values = memory_floats(count, 1, &error);
    for (size_t i = 0; i < count; i++)
        values[i] = sinf(step * (float)i);
    return values;
}

static float *rounded_copy(const float *values, size_t count) {
    Error error;
    float *copy = memory_copy_floats(values, count, &error);
    floats_round(copy, count, DTYPE_BF16);
    return copy;
}

static Tensor matrix_of(const float *values, size_t rows, size_t columns) {
    return (Tensor){.name = "w",
                    .file = "memory",
                    .dtype = DTYPE_F32,
                    .rank = 2,
                    .shape = {rows, columns},
                    .elements = rows * columns,
                    .data = (const unsigned char *)values};
}

/* The outputs, and after them the gradient that they give when added to the inputs. */
static float *both_ways(const Tensor *weights, bool transposed, Precision precision, const float *x,
                        const float *dy, int threads) {
    Error error;
    AUTO_FREE float *bias = waves(OUTPUTS, 5);
    float *y = memory_floats(TOKENS, OUTPUTS + INPUTS, &error);
    float *dx = memcpy(y + (size_t)TOKENS * OUTPUTS, dy, sizeof(float[TOKENS][INPUTS]));
    LoadedLinear linear;
    PackedInput input = {0};
    omp_set_num_threads(threads);
    assert_ok(loaded_linear_open(&linear, weights, transposed, precision, &error), &error);
    linear.bias = bias;
    assert_ok(loaded_linear_forward(&linear, &input, x, TOKENS, y, NULL, &error), &error);
    assert_ok(loaded_linear_backward(&linear, &input, dy, TOKENS, dx, NULL, &error), &error);
    loaded_linear_close(&linear);
    packed_input_release(&input);
    return y;
}

static void a_layer_gives_the_f32_product_of_rounded_operands(void **state) {
    (void)state;
    const size_t sizes[] = {(size_t)INPUTS * OUTPUTS, (size_t)TOKENS * INPUTS,
                            (size_t)TOKENS * OUTPUTS};
    AUTO_FREE float *w = waves(sizes[0], 1);
    AUTO_FREE float *exact_w = rounded_copy(w, sizes[0]);
    AUTO_FREE float *x = waves(sizes[1], 2);
    AUTO_FREE float *exact_x = rounded_copy(x, sizes[1]);
    AUTO_FREE float *dy = waves(sizes[2], 3);
    floats_round(dy, sizes[2], DTYPE_BF16);
    for (size_t kernel = 0; use_kernel(kernel); kernel++)
        for (int transposed = 0; transposed < 2; transposed++) {
            size_t rows = transposed ? INPUTS : OUTPUTS, columns = sizes[0] / rows;
            Tensor stored = matrix_of(w, rows, columns), exact = matrix_of(exact_w, rows, columns);
            AUTO_FREE float *expected =
                both_ways(&exact, transposed, PRECISION_F32, exact_x, dy, 1);
            AUTO_FREE float *alone = both_ways(&stored, transposed, PRECISION_BF16, x, dy, 1);
            AUTO_FREE float *shared = both_ways(&stored, transposed, PRECISION_BF16, x, dy, 7);
            assert_memory_equal(alone, shared, (sizes[1] + sizes[2]) * sizeof *alone);
            /* The sums differ in their order, and no term is above 1. */
            for (size_t i = 0; i < sizes[1] + sizes[2]; i++)
                assert_near(alone[i], expected[i],
                            4 * FLT_EPSILON * (i < sizes[2] ? INPUTS : OUTPUTS));
        }
}

static float *gram_of(const float *x, size_t tokens, size_t n, Precision precision, int threads) {
    Error error;
    float *gram = waves(n * n, 7);
    omp_set_num_threads(threads);
    assert_ok(gram_add(gram, x, tokens, n, precision, NULL, &error), &error);
    for (size_t row = 0; row < n; row++)
        for (size_t column = 0; column <= row; column++)
            gram[column * n + row] = gram[row * n + column] *= 1 / (float)tokens;
    return gram;
}

/* Several tiles, and several batches of tokens. */
static void a_gram_matrix_is_that_of_the_rounded_tokens(void **state) {
    (void)state;
    static const size_t shapes[][2] = {{5, 801}, {1031, 35}};
    for (size_t kernel = 0; use_kernel(kernel); kernel++)
        for (size_t shape = 0; shape < COUNT_OF(shapes); shape++) {
            size_t tokens = shapes[shape][0], n = shapes[shape][1];
            AUTO_FREE float *x = waves(tokens * n, 1);
            AUTO_FREE float *exact = rounded_copy(x, tokens * n);
            AUTO_FREE float *expected = gram_of(exact, tokens, n, PRECISION_F32, 1);
            AUTO_FREE float *alone = gram_of(x, tokens, n, PRECISION_BF16, 1);
            AUTO_FREE float *shared = gram_of(x, tokens, n, PRECISION_BF16, 7);
            assert_memory_equal(alone, shared, n * n * sizeof *alone);
            for (size_t i = 0; i < n * n; i++)
                assert_near(alone[i], expected[i], 1e-5);
        }
}

static void a_weight_that_is_not_finite_is_named(void **state) {
    (void)state;
    assert_true(use_kernel(0));
    AUTO_FREE float *w = waves((size_t)INPUTS * OUTPUTS, 1);
    w[(size_t)40 * OUTPUTS + 700] = NAN;
    Tensor stored = matrix_of(w, INPUTS, OUTPUTS);
    Error error;
    LoadedLinear linear;
    PackedInput input = {0};
    float y[INPUTS];
    assert_ok(loaded_linear_open(&linear, &stored, false, PRECISION_BF16, &error), &error);
    assert_false(loaded_linear_forward(&linear, &input, w, 1, y, NULL, &error));
    assert_string_equal(error.message, "w holds NaN at [40, 700] (in memory)");
    loaded_linear_close(&linear);
    packed_input_release(&input);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_layer_gives_the_f32_product_of_rounded_operands),
        cmocka_unit_test(a_gram_matrix_is_that_of_the_rounded_tokens),
        cmocka_unit_test(a_weight_that_is_not_finite_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
