/* Every kernel that this CPU runs, against the reference. */
#include <stdio.h>

#include "reference.h"

static void check_kernels(const Layer *layer, const char *scheme) {
    for (size_t kernel = 0; use_kernel(kernel); kernel++)
        check_scheme(layer, scheme);
}

static void test_every_setting(void **state) {
    (void)state;
    static const char *const methods[] = {"rtn", "gptq", "gptq,order=natural,damp=0.1"};
    static const char *const granularities[] = {"row", "tensor", "column", "g8"};
    static const char *const clips[] = {"none", "0.8", "p93.7", "mse", "act"};
    Layer layers[] = {layer_new(19, 29, 100, PTQ_SCALE_F16),
                      layer_new(21, 27, 100, PTQ_SCALE_BF16)};
    size_t turn = 0;
    for (size_t m = 0; m < COUNT(methods); m++)
        for (size_t g = 0; g < COUNT(granularities); g++)
            for (size_t c = 0; c < COUNT(clips); c++)
                for (size_t variant = 0; variant < 4; variant++) {
                    char scheme[PTQ_SCHEME_TEXT];
                    snprintf(scheme, sizeof scheme, "%s,w%zu,%s,%s,clip=%s", methods[m],
                             2 + turn++ % 7, granularities[g], variant % 2 ? "sym" : "asym",
                             clips[c]);
                    check_kernels(&layers[variant / 2], scheme);
                }
    layer_free(&layers[0]);
    layer_free(&layers[1]);
}

/* Sizes around a tile, a panel, a slice and a block. */
static void test_awkward_shapes(void **state) {
    (void)state;
    static const size_t shapes[][2] = {{1, 1},   {1, 7},   {70, 1},  {9, 5},    {64, 6}, {131, 13},
                                       {17, 96}, {65, 97}, {3, 192}, {18, 193}, {5, 391}};
    static const char *const schemes[] = {"gptq,w3,g32", "rtn,row,sym,clip=act",
                                          "rtn,column,clip=p90", "rtn,tensor,clip=mse",
                                          "rtn,g1,clip=p50"};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        Layer layer = layer_new(shapes[i][0], shapes[i][1], 2 * shapes[i][1], PTQ_SCALE_BF16);
        for (size_t s = 0; s < COUNT(schemes); s++)
            check_kernels(&layer, schemes[s]);
        layer_free(&layer);
    }
}

static void test_few_tokens(void **state) {
    (void)state;
    Layer layer = layer_new(67, 140, 3, PTQ_SCALE_F16);
    check_kernels(&layer, "gptq,g64");
    check_kernels(&layer, "gptq,damp=0.001");
    check_kernels(&layer, "gptq,damp=0");
    check_kernels(&layer, "rtn");
    layer_free(&layer);
}

/* Where the huge channel's weights are exact, nearly all of the damped loss is damping. */
static void test_one_huge_channel(void **state) {
    (void)state;
    Layer layer = layer_new(40, 70, 200, PTQ_SCALE_BF16);
    layer_scale_input(&layer, 11, 1e5F);
    for (size_t row = 0; row < layer.rows; row += 2)
        layer.w[row * layer.columns + 11] = 0;
    check_kernels(&layer, "gptq,g16");
    check_kernels(&layer, "gptq,order=natural,clip=act");
    check_kernels(&layer, "rtn");
    layer_free(&layer);
}

static void test_dead_channels(void **state) {
    (void)state;
    Layer layer = layer_new(20, 30, 100, PTQ_SCALE_F16);
    layer_scale_input(&layer, 0, 0);
    layer_scale_input(&layer, 17, 0);
    check_kernels(&layer, "gptq");
    check_kernels(&layer, "gptq,order=natural,damp=0");

    PtqResult gptq, nearest;
    assert_int_equal(layer_quantize(&layer, "gptq,damp=0", &gptq), PTQ_OK);
    assert_int_equal(layer_quantize(&layer, "rtn", &nearest), PTQ_OK);
    assert_near(gptq.damping, 0, 0);
    for (size_t i = 17; i < layer.rows * layer.columns; i += layer.columns)
        assert_int_equal(gptq.codes[i], nearest.codes[i]);
    ptq_result_free(&gptq);
    ptq_result_free(&nearest);
    layer_free(&layer);
}

static void test_tiny_and_huge_activations(void **state) {
    (void)state;
    static const float gains[] = {1e-17F, 1e17F};
    for (size_t i = 0; i < COUNT(gains); i++) {
        Layer layer = layer_new(9, 20, 60, PTQ_SCALE_F16);
        for (size_t j = 0; j < layer.columns; j++)
            layer_scale_input(&layer, j, gains[i]);
        check_kernels(&layer, "gptq,clip=act");
        check_kernels(&layer, "rtn");
        layer_free(&layer);
    }
}

static void test_degenerate_groups(void **state) {
    (void)state;
    static const char *const schemes[] = {"rtn,g8", "rtn,g8,sym", "gptq,g8", "rtn,w8,g8,clip=p60",
                                          "gptq,g1000"};
    for (PtqScaleType type = PTQ_SCALE_F16; type <= PTQ_SCALE_BF16; type++) {
        Layer layer = layer_new(6, 20, 60, type);
        for (size_t j = 0; j < 20; j++) {
            layer.w[j] = 0;
            layer.w[20 + j] = 0.25F;
            layer.w[40 + j] = -0.5F - (float)j / 16;
            layer.w[60 + j] *= 1e-4F; /* subnormal in F16 */
            layer.w[80 + j] *= 1e-9F; /* underflows F16 */
            layer.w[100 + j] = j % 8 ? 0 : 1;
        }
        for (size_t s = 0; s < COUNT(schemes); s++)
            check_kernels(&layer, schemes[s]);
        layer_free(&layer);
    }
}

static void test_embedding_table(void **state) {
    (void)state;
    Layer layer = layer_new(150001, 3, 0, PTQ_SCALE_BF16);
    check_scheme(&layer, "rtn,row");
    check_scheme(&layer, "rtn,column,clip=p99.9");
    layer_free(&layer);
}

static void test_output_energy(void **state) {
    (void)state;
    Layer layer = layer_new(67, 203, 50, PTQ_SCALE_F16);
    PtqWeights *weights;
    PtqHessian *hessian;
    assert_int_equal(ptq_weights_new(&weights, layer.w, 67, 203, layer.scale_type), PTQ_OK);
    assert_int_equal(ptq_hessian_new(&hessian, layer.h, 203), PTQ_OK);
    for (size_t kernel = 0; use_kernel(kernel); kernel++) {
        double energy[67] = {0}, w[203];
        describe_case(&layer, "energy");
        assert_int_equal(ptq_output_energy(weights, hessian, (PtqCancel){0}, energy), PTQ_OK);
        for (size_t row = 0; row < COUNT(energy); row++) {
            for (size_t j = 0; j < COUNT(w); j++)
                w[j] = layer.w[row * COUNT(w) + j];
            double expected = quadratic_form(&layer, w);
            assert_near(energy[row], expected, 1e-5 * expected);
        }
    }
    ptq_weights_free(weights);
    ptq_hessian_free(hessian);
    layer_free(&layer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_setting),     cmocka_unit_test(test_awkward_shapes),
        cmocka_unit_test(test_few_tokens),        cmocka_unit_test(test_one_huge_channel),
        cmocka_unit_test(test_dead_channels),     cmocka_unit_test(test_tiny_and_huge_activations),
        cmocka_unit_test(test_degenerate_groups), cmocka_unit_test(test_embedding_table),
        cmocka_unit_test(test_output_energy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
