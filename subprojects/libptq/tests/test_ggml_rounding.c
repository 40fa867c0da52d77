/* Our own rounding inside ggml's types: the scale search, the sweep and the stored bytes. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptq/format.h"
#include "reference.h"

/* A loop with `format` as its variable. */
#define EACH_TYPE()                                                                                \
    for (const PtqFormat *format = ptq_format_at(1); format; format = ptq_format_next(format, 1))

/* `words` are those before the type's name, with their comma. */
static PtqStatus quantize_as(const Layer *layer, const char *words, const PtqFormat *format,
                             PtqResult *result) {
    char text[PTQ_SCHEME_TEXT];
    snprintf(text, sizeof text, "%s%s", words, format->name);
    return layer_quantize(layer, text, result);
}

static void test_spelling(void **state) {
    (void)state;
    static const char *const spellings[][2] = {{"Q4_K, GPTQ", "gptq,q4_k"},
                                               {"q4_k,fisher", "gptq,q4_k,fisher"},
                                               {"iq4_nl,rtn", "rtn,iq4_nl"},
                                               {"gptq,q8_0,clip=act", "gptq,q8_0"},
                                               {"clip=mse,rtn,q2_k", "rtn,q2_k,clip=mse"}};
    static const char *const refused[] = {"gptq,q4_k,w3",   "rtn,q4_0,g64", "rtn,q4_1,sym",
                                          "gptq,q4_0,q8_0", "gptq,q4_0,a8", "gptq,q4_0,clip=none",
                                          "gptq,iq2_xs"};
    char text[256];
    PtqScheme scheme;
    for (size_t i = 0; i < COUNT(spellings); i++) {
        scheme = scheme_of(spellings[i][0]);
        assert_string_equal(ptq_scheme_format(&scheme, text), spellings[i][1]);
    }
    for (size_t i = 0; i < COUNT(refused); i++)
        if (ptq_scheme_parse(&scheme, refused[i], text, sizeof text))
            fail_msg("%s was accepted", refused[i]);
    size_t types = 0;
    EACH_TYPE() {
        PtqScheme searched = ptq_scheme_searched(format, PTQ_RTN), stock = scheme_of(format->name);
        scheme = scheme_of(ptq_scheme_format(&searched, text));
        assert_true(ptq_scheme_equal(&scheme, &searched));
        assert_false(ptq_scheme_equal(&scheme, &stock));
        assert_false(ptq_scheme_is_approximate(&scheme));
        assert_ptr_equal(ptq_format_of_gguf_type(format->gguf_type), format);
        types++;
    }
    assert_int_equal(types, 12);
}

static double searched_error(const Layer *layer, const char *words, const PtqFormat *format) {
    PtqResult result;
    assert_int_equal(quantize_as(layer, words, format, &result), PTQ_OK);
    double error = weighted_error(layer, result.values);
    ptq_result_free(&result);
    return error;
}

static void test_searched_scales_beat_the_stock_ones(void **state) {
    (void)state;
    Layer layer = layer_new(24, 256, 100, PTQ_SCALE_BF16);
    EACH_TYPE() {
        double stock = searched_error(&layer, "", format);
        assert_near(searched_error(&layer, "rtn,", format) / stock, 0.5, 0.5);
    }
    layer_free(&layer);
}

static void test_the_sweep_is_gptq_on_the_decoded_grid(void **state) {
    (void)state;
    static const char *const sweeps[] = {"gptq,order=act", "gptq,order=natural"};
    Layer layer = layer_new(3, 256, 300, PTQ_SCALE_BF16);
    char text[PTQ_SCHEME_TEXT];
    size_t turn = 0;
    EACH_TYPE() {
        snprintf(text, sizeof text, "%s,%s", sweeps[turn++ % COUNT(sweeps)], format->name);
        check_block_sweep(&layer, text);
    }
    layer_free(&layer);
}

static void check_decoding(const Layer *layer, const PtqFormat *format, PtqResult *result) {
    size_t count = layer->rows * layer->columns;
    float *decoded = allocate(count, sizeof *decoded);
    ptq_format_decode(format, result->codes, count / format->block, decoded);
    assert_memory_equal(decoded, result->values, count * sizeof *decoded);
    free(decoded);
    ptq_result_free(result);
}

static void test_stored_bytes_decode_to_the_values(void **state) {
    (void)state;
    static const char *const methods[] = {"", "rtn,", "gptq,", "gptq,coupled,"};
    /* More rows than a coupled batch, and no whole number of panels. */
    Layer layer = layer_new(67, 512, 64, PTQ_SCALE_BF16),
          outputs = layer_new(1, 67, 40, PTQ_SCALE_BF16);
    for (size_t kernel = 0; use_kernel(kernel); kernel++) {
        PtqProblem problem = {0};
        PtqCoupling *coupling;
        assert_int_equal(
            ptq_weights_new(&problem.weights, layer.w, layer.rows, layer.columns, layer.scale_type),
            PTQ_OK);
        assert_int_equal(ptq_hessian_new(&problem.hessian, layer.h, layer.columns), PTQ_OK);
        coupling = layer_coupling(&outputs);
        problem.coupling = coupling;
        EACH_TYPE() {
            for (size_t i = 0; i < COUNT(methods); i++) {
                char text[PTQ_SCHEME_TEXT];
                snprintf(text, sizeof text, "%s%s", methods[i], format->name);
                describe_case(&layer, text);
                PtqScheme scheme = scheme_of(text);
                PtqResult result;
                assert_int_equal(ptq_solve(&problem, &scheme,
                                           PTQ_WANT_CODES | PTQ_WANT_VALUES | PTQ_SKIP_OUTPUT_ERROR,
                                           (PtqCancel){0}, &result),
                                 PTQ_OK);
                check_decoding(&layer, format, &result);
            }
        }
        ptq_coupling_free(coupling);
        ptq_hessian_free(problem.hessian);
        ptq_weights_free(problem.weights);
    }
    layer_free(&outputs);
    layer_free(&layer);
}

static void test_awkward_rows(void **state) {
    (void)state;
    static const float constants[] = {0, 1e-42F, 1e-20F, 3, -3, 6e4F}, huge[] = {1e12F, -3e38F};
    static const char *const methods[] = {"rtn,", "gptq,"};
    Layer layer = layer_new(COUNT(constants), 256, 300, PTQ_SCALE_F16);
    size_t count = layer.rows * layer.columns;
    double gain = 0; /* the output's energy for a row of ones */
    for (size_t i = 0; i < layer.columns * layer.columns; i++)
        gain += layer.h[i];
    PtqResult result;
    EACH_TYPE() {
        /* Groups that share a unit have scales of only a few bits. */
        double share = format->block > format->group ? ldexp(1, 1 - format->scale_bits) : 0.002;
        for (size_t m = 0; m < COUNT(methods); m++) {
            for (size_t i = 0; i < count; i++)
                layer.w[i] = constants[i / layer.columns];
            assert_int_equal(quantize_as(&layer, methods[m], format, &result), PTQ_OK);
            for (size_t row = 0; row < layer.rows; row++)
                assert_near(sqrt(result.row_output_error[row] / gain), 0,
                            share * fabsf(constants[row]) + 1e-19);
            for (size_t i = 0; i < layer.columns; i++)
                assert_near(result.values[i], 0, 0);
            check_decoding(&layer, format, &result);
            for (size_t h = 0; h < COUNT(huge); h++) {
                layer.w[count - 1] = huge[h];
                assert_int_equal(quantize_as(&layer, methods[m], format, &result),
                                 PTQ_SCALE_TOO_LARGE);
            }
        }
    }
    layer_free(&layer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spelling),
        cmocka_unit_test(test_searched_scales_beat_the_stock_ones),
        cmocka_unit_test(test_the_sweep_is_gptq_on_the_decoded_grid),
        cmocka_unit_test(test_stored_bytes_decode_to_the_values),
        cmocka_unit_test(test_awkward_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
