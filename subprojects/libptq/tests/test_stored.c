/* The compact forms: rounded matrices as bytes, and H as a triangle or a diagonal. */
#include <stdlib.h>

#include "layer.h"
#include "ptq/format.h"
#include "ptq/stored.h"

enum { ROWS = 130, COLUMNS = 256, WANT = PTQ_WANT_CODES | PTQ_WANT_VALUES };

static void check_round_trip(const Layer *layer, const char *text) {
    PtqScheme scheme = scheme_of(text);
    PtqResult solved, restored;
    PtqWeights *weights;
    size_t count = layer->rows * layer->columns;
    describe_case(layer, text);
    assert_int_equal(layer_quantize(layer, text, &solved), PTQ_OK);
    size_t size = ptq_stored_size(&scheme, layer->rows, layer->columns);
    void *bytes = allocate(size, 1);
    ptq_result_store(&solved, &scheme, layer->rows, layer->columns, bytes);
    assert_int_equal(
        ptq_weights_new(&weights, layer->w, layer->rows, layer->columns, layer->scale_type),
        PTQ_OK);
    assert_int_equal(ptq_result_restore(&restored, &scheme, weights, WANT, bytes), PTQ_OK);
    assert_memory_equal(restored.values, solved.values, count * sizeof(float));
    assert_memory_equal(restored.codes, solved.codes,
                        ptq_scheme_has_blocks(&scheme) ? size : count);
    if (!ptq_scheme_has_blocks(&scheme)) {
        size_t scales = solved.scale_rows * solved.scale_columns;
        assert_int_equal(restored.scale_rows, solved.scale_rows);
        assert_int_equal(restored.scale_columns, solved.scale_columns);
        assert_memory_equal(restored.scales, solved.scales, scales * sizeof(float));
        assert_memory_equal(restored.zeros, solved.zeros, scales);
        assert_near(restored.global_scale, solved.global_scale, 0);
    }
    ptq_weights_free(weights);
    ptq_result_free(&solved);
    ptq_result_free(&restored);
    free(bytes);
}

static void test_every_format_comes_back_exactly(void **state) {
    (void)state;
    Layer layer = layer_new(ROWS, COLUMNS, 400, PTQ_SCALE_BF16);
    for (size_t i = 1; ptq_format_at(i); i++) {
        char text[PTQ_SCHEME_TEXT];
        PtqScheme scheme = ptq_scheme_searched(ptq_format_at(i), PTQ_GPTQ);
        check_round_trip(&layer, ptq_scheme_format(&scheme, text));
    }
    check_round_trip(&layer, "gptq,fp8,b128");
    check_round_trip(&layer, "gptq,fp8,tensor");
    layer_free(&layer);
}

static void test_grids_of_odd_width_come_back_exactly(void **state) {
    (void)state;
    const char *const schemes[] = {"w4,g32,asym", "w3,row,sym", "w2,tensor",        "w4,column",
                                   "w5,g64",      "w8,row,sym", "w4,g128,prune=0.5"};
    Layer layer = layer_new(7, 101, 300, PTQ_SCALE_F16);
    for (size_t i = 0; i < COUNT(schemes); i++)
        check_round_trip(&layer, schemes[i]);
    layer_free(&layer);
}

static PtqStatus solve_under(const Layer *layer, PtqHessian *hessian, const char *text,
                             unsigned want, PtqResult *result) {
    PtqScheme scheme = scheme_of(text);
    PtqWeights *weights;
    assert_int_equal(
        ptq_weights_new(&weights, layer->w, layer->rows, layer->columns, layer->scale_type),
        PTQ_OK);
    PtqStatus status = ptq_quantize(weights, hessian, &scheme, want, (PtqCancel){0}, result);
    ptq_weights_free(weights);
    return status;
}

static void check_like_square(const Layer *layer, PtqHessian *hessian, const char *text,
                              unsigned want) {
    PtqResult square, compact;
    assert_int_equal(layer_quantize(layer, text, &square), PTQ_OK);
    assert_int_equal(solve_under(layer, hessian, text, want, &compact), PTQ_OK);
    assert_memory_equal(compact.values, square.values,
                        layer->rows * layer->columns * sizeof(float));
    if (!(want & PTQ_SKIP_OUTPUT_ERROR))
        assert_memory_equal(compact.row_output_error, square.row_output_error,
                            layer->rows * sizeof(double));
    ptq_result_free(&square);
    ptq_result_free(&compact);
}

static void test_a_triangle_serves_as_the_square_does(void **state) {
    (void)state;
    Layer layer = layer_new(20, 200, 50, PTQ_SCALE_BF16);
    float *lower = layer_lower(&layer);
    PtqHessian *hessian;
    assert_int_equal(ptq_hessian_of_lower(&hessian, lower, layer.columns), PTQ_OK);
    check_like_square(&layer, hessian, "gptq,w4,g32", WANT);
    check_like_square(&layer, hessian, "gptq,w8,damp=0.00001", WANT);
    check_like_square(&layer, hessian, "rtn,w4,clip=act", WANT);
    ptq_hessian_free(hessian);
    free(lower);
    layer_free(&layer);
}

static void test_a_diagonal_serves_a_search_and_no_more(void **state) {
    (void)state;
    Layer layer = layer_new(20, COLUMNS, 400, PTQ_SCALE_BF16);
    float diagonal[COLUMNS];
    for (size_t c = 0; c < COLUMNS; c++)
        diagonal[c] = layer.h[c * (COLUMNS + 1)];
    PtqHessian *hessian;
    PtqResult result;
    assert_int_equal(ptq_hessian_of_diagonal(&hessian, diagonal, COLUMNS), PTQ_OK);
    check_like_square(&layer, hessian, "rtn,w4,g32,clip=act", WANT | PTQ_SKIP_OUTPUT_ERROR);
    check_like_square(&layer, hessian, "q4_k", WANT | PTQ_SKIP_OUTPUT_ERROR);
    assert_int_equal(solve_under(&layer, hessian, "gptq", PTQ_SKIP_OUTPUT_ERROR, &result),
                     PTQ_NEEDS_HESSIAN);
    assert_int_equal(solve_under(&layer, hessian, "rtn", 0, &result), PTQ_NEEDS_HESSIAN);
    ptq_hessian_free(hessian);
    layer_free(&layer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_format_comes_back_exactly),
        cmocka_unit_test(test_grids_of_odd_width_come_back_exactly),
        cmocka_unit_test(test_a_triangle_serves_as_the_square_does),
        cmocka_unit_test(test_a_diagonal_serves_a_search_and_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
