/* The float formats against tables of their values and a plain float64 version of each rule. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "layer.h"
#include "ptq/activations.h"
#include "ptq/format.h"
#include "ptq/preview.h"

static const double e2m1_values[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};

/* Of codes without their sign. */
static unsigned code_count(const PtqFloatType *type) {
    return type->bits == 4 ? 8 : 127;
}

static double value_of(const PtqFloatType *type, unsigned code) {
    if (type->bits == 4)
        return e2m1_values[code];
    return code < 8 ? ldexp(code, -9) : ldexp(8 + code % 8, (int)code / 8 - 10);
}

static double nearest(const PtqFloatType *type, double value) {
    unsigned best = 0;
    for (unsigned code = 1; code < code_count(type); code++) {
        double middle = (value_of(type, code - 1) + value_of(type, code)) / 2;
        if (fabs(value) > middle || (fabs(value) == middle && code % 2 == 0))
            best = code;
    }
    return copysign(value_of(type, best), value);
}

/* Each value, each tie and the floats beside them, with both signs. Returns how many. */
static size_t list_hard_values(const PtqFloatType *type, float *values) {
    size_t count = 0;
    for (unsigned half = 0; half <= 2 * (code_count(type) - 1); half++) {
        float value = (float)((value_of(type, half / 2) + value_of(type, (half + 1) / 2)) / 2);
        float beside[] = {value, nextafterf(value, 0),
                          fminf(nextafterf(value, 999), type->largest)};
        for (size_t i = 0; i < 6; i++)
            values[count++] = i % 2 ? -beside[i / 2] : beside[i / 2];
    }
    return count;
}

enum { MOST_HARD = 6 * 253 };

static void every_code_and_tie(void **state) {
    (void)state;
    const PtqFloatType *types[] = {&ptq_e2m1, &ptq_e4m3};
    for (size_t t = 0; t < COUNT(types); t++) {
        const PtqFloatType *type = types[t];
        unsigned sign = 1U << (type->bits - 1);
        for (unsigned code = 0; code < code_count(type); code++) {
            assert_near(ptq_float_decode(type, code), value_of(type, code), 0);
            assert_near(ptq_float_decode(type, code | sign), -value_of(type, code), 0);
            assert_int_equal(ptq_float_encode(type, -(float)value_of(type, code)), code | sign);
        }
        float values[MOST_HARD];
        for (size_t i = list_hard_values(type, values); i-- > 0;)
            assert_near(ptq_float_decode(type, ptq_float_encode(type, values[i])),
                        nearest(type, values[i]), 0);
        assert_int_equal(ptq_float_encode(type, INFINITY), code_count(type) - 1);
        assert_int_equal(ptq_float_encode(type, NAN), code_count(type) - 1);
    }
    assert_true(isnan(ptq_float_decode(&ptq_e4m3, 0x7F)) &&
                isnan(ptq_float_decode(&ptq_e4m3, 0xFF)));
    for (unsigned code = 0; code < 255; code++) {
        assert_near(ptq_e8m0_decode((uint8_t)code), pow(2, (int)code - 127), 0);
        assert_int_equal(ptq_e8m0_encode(ptq_e8m0_decode((uint8_t)code)), code);
    }
    assert_true(isnan(ptq_e8m0_decode(255)));
}

/* Each group starts with the largest value, so its scale is 1. */
static void every_kernel_rounds_every_tie(void **state) {
    (void)state;
    const char *schemes[] = {"rtn,mxfp4,amxfp4", "rtn,fp8,g32,afp8,ascale=token"};
    for (size_t k = 0; use_kernel(k); k++)
        for (size_t s = 0; s < COUNT(schemes); s++) {
            PtqScheme scheme = scheme_of(schemes[s]);
            const PtqFloatType *type = scheme.format->element;
            float values[MOST_HARD];
            size_t count = list_hard_values(type, values);
            Layer layer = layer_new(count / 31 + 1, 32, 0, PTQ_SCALE_BF16);
            size_t size = layer.rows * 32;
            for (size_t i = 0; i < size; i++)
                layer.w[i] = i % 32 ? values[(i - i / 32 - 1) % count] : type->largest;
            PtqResult result;
            PtqActivationGrid grid;
            float *x = allocate(size, sizeof *x);
            assert_int_equal(layer_quantize(&layer, schemes[s], &result), PTQ_OK);
            assert_int_equal(ptq_activation_grid(&grid, &scheme, layer.w, layer.rows, 32, NULL,
                                                 PTQ_SCALE_BF16, (PtqCancel){0}),
                             PTQ_OK);
            ptq_activation_round(&grid, layer.w, layer.rows, NULL, x);
            for (size_t i = 0; i < size; i++) {
                assert_int_equal(result.codes[i], ptq_float_encode(type, layer.w[i]));
                assert_near(result.values[i], nearest(type, layer.w[i]), 0);
                assert_near(x[i], result.values[i], 0);
            }
            free(x);
            ptq_activation_grid_free(&grid);
            ptq_result_free(&result);
            layer_free(&layer);
        }
}

static float peak_within(const Layer *layer, size_t row, size_t column, size_t rows,
                         size_t columns) {
    float peak = 0;
    for (size_t r = row - row % rows; r < layer->rows && r / rows == row / rows; r++)
        for (size_t c = column - column % columns;
             c < layer->columns && c / columns == column / columns; c++)
            peak = fmaxf(peak, fabsf(layer->w[r * layer->columns + c]));
    return peak;
}

static double to_bf16(double value) {
    int exponent = ilogb(value) - 7;
    return ldexp(rint(ldexp(value, -exponent)), exponent);
}

static double usual_scale(const PtqFormat *format, float peak, float global_scale) {
    if (format->bits == 8)
        return to_bf16(peak / 448);
    if (format->group == 32)
        return ldexp(1, ilogbf(peak) - 2 + (ldexpf(peak, -ilogbf(peak)) >= 1.75F));
    double stored = nearest(&ptq_e4m3, global_scale * (peak / 6));
    return (float)(stored > 0 ? stored : 0.125) / global_scale;
}

static size_t group_width(const Layer *layer, const PtqResult *result, const PtqScheme *scheme) {
    return scheme->granularity == PTQ_SQUARE ? 128 : layer->columns / result->scale_columns;
}

static float scale_at(const Layer *layer, const PtqResult *result, const PtqScheme *scheme,
                      size_t at) {
    size_t row = result->scale_rows > 1 ? at / layer->columns : 0;
    return result->scales[row * result->scale_columns +
                          at % layer->columns / group_width(layer, result, scheme)];
}

static void the_usual_rules(void **state) {
    (void)state;
    const struct {
        const char *scheme;
        size_t rows, columns; /* under one scale */
        double bits;
    } cases[] = {{"rtn,fp8,tensor", 999, 999, 8 * 130 * 160 + 16},
                 {"rtn,fp8,row", 1, 999, 130 * (8 * 160 + 16)},
                 {"rtn,fp8,b128", 128, 128, 8 * 130 * 160 + 4 * 16},
                 {"rtn,nvfp4", 1, 16, 4.5 * 130 * 160 + 32},
                 {"rtn,mxfp4", 1, 32, 4.25 * 130 * 160}};
    Layer layer = layer_new(130, 160, 0, PTQ_SCALE_BF16);
    size_t size = layer.rows * layer.columns;
    for (size_t i = 0; i < 16; i++)
        layer.w[i] *= 1e-7F;
    for (size_t i = 0; i < COUNT(cases); i++) {
        PtqScheme scheme = scheme_of(cases[i].scheme);
        const PtqFloatType *type = scheme.format->element;
        PtqResult result;
        assert_int_equal(layer_quantize(&layer, cases[i].scheme, &result), PTQ_OK);
        assert_near(ptq_scheme_bits(&scheme, 130, 160, 16), cases[i].bits, 0);
        float global_scale = 2688 / peak_within(&layer, 0, 0, 999, 999);
        assert_near(result.global_scale, scheme.group == 16 ? global_scale : 0, 0);
        double clipped = 0, flushed = 0;
        for (size_t at = 0; at < size; at++) {
            float scale = scale_at(&layer, &result, &scheme, at), w = layer.w[at];
            if (at % 208 == 0)
                assert_near(scale,
                            usual_scale(scheme.format,
                                        peak_within(&layer, at / 160, at % 160, cases[i].rows,
                                                    cases[i].columns),
                                        global_scale),
                            0);
            assert_near(result.values[at], scale * (float)nearest(type, w / scale), 0);
            clipped += fabsf(w) > scale * type->largest;
            flushed += w != 0 && result.values[at] == 0;
        }
        assert_near(result.clipped * (double)size, clipped, 1e-6);
        assert_near(result.flushed * (double)size, flushed, 2);
        ptq_result_free(&result);
    }
    layer_free(&layer);
}

/* Classical GPTQ on one row, in the natural order: each error moves the later weights by H⁻¹'s row.
 */
static void sweep_row(const Layer *layer, const PtqResult *result, const PtqScheme *scheme,
                      size_t row, double *w) {
    size_t n = layer->columns;
    double *inverse = allocate(n * n, sizeof *inverse), mean = 0;
    for (size_t j = 0; j < n; j++)
        mean += layer->h[j * n + j] / (double)n;
    for (size_t i = 0; i < n * n; i++)
        inverse[i] = layer->h[i] + (i % (n + 1) ? 0 : scheme->damp * mean);
    for (size_t k = 0; k < n; k++) {
        double pivot = inverse[k * n + k];
        inverse[k * n + k] = 1;
        for (size_t j = 0; j < n; j++)
            inverse[k * n + j] /= pivot;
        for (size_t i = 0; i < n; i++) {
            double factor = i == k ? 0 : inverse[i * n + k];
            inverse[i * n + k] -= factor;
            for (size_t j = 0; j < n; j++)
                inverse[i * n + j] -= factor * inverse[k * n + j];
        }
    }
    for (size_t k = 0; k < n; k++) {
        double scale = scale_at(layer, result, scheme, row * n + k), pivot = inverse[k * n + k];
        double rounded = scale * nearest(scheme->format->element, w[k] / scale),
               error = w[k] - rounded;
        w[k] = rounded;
        for (size_t i = k + 1; i < n; i++) {
            w[i] -= error * inverse[k * n + i] / pivot;
            for (size_t j = k + 1; j < n; j++)
                inverse[i * n + j] -= inverse[i * n + k] * inverse[k * n + j] / pivot;
        }
    }
    free(inverse);
}

static void gptq_follows_the_classical_algorithm(void **state) {
    (void)state;
    const char *schemes[] = {"nvfp4,order=natural", "mxfp4,clip=act,order=natural",
                             "fp8,row,order=natural"};
    Layer layer = layer_new(6, 64, 256, PTQ_SCALE_BF16);
    for (size_t k = 0; use_kernel(k); k++)
        for (size_t s = 0; s < COUNT(schemes); s++) {
            PtqScheme scheme = scheme_of(schemes[s]);
            PtqResult result;
            assert_int_equal(layer_quantize(&layer, schemes[s], &result), PTQ_OK);
            size_t same = 0;
            for (size_t row = 0; row < layer.rows; row++) {
                double w[64], distance = 0;
                for (size_t c = 0; c < 64; c++)
                    w[c] = layer.w[row * 64 + c];
                sweep_row(&layer, &result, &scheme, row, w);
                for (size_t c = 0; c < 64; c++)
                    distance = fmax(distance, fabs(w[c] - result.values[row * 64 + c]) /
                                                  fmax(fabs(w[c]), 1e-9));
                same += distance < 1e-6;
            }
            assert_true(same + 1 >= layer.rows); /* a near tie may send one row another way */
            ptq_result_free(&result);
        }
    layer_free(&layer);
}

static double group_error(const Layer *layer, const PtqFormat *format, size_t first, double scale) {
    double error = 0;
    for (size_t at = first; at < first + format->group; at++) {
        double miss = layer->w[at] - scale * nearest(format->element, layer->w[at] / scale);
        error += miss * miss * layer->h[at % layer->columns * (layer->columns + 1)];
    }
    return error;
}

static void the_search_finds_the_best_storable_scale(void **state) {
    (void)state;
    const char *schemes[] = {"rtn,nvfp4,clip=act", "rtn,mxfp4,clip=act"};
    Layer layer = layer_new(20, 96, 256, PTQ_SCALE_BF16);
    for (size_t k = 0; use_kernel(k); k++)
        for (size_t s = 0; s < COUNT(schemes); s++) {
            const PtqFormat *format = scheme_of(schemes[s]).format;
            PtqResult result;
            assert_int_equal(layer_quantize(&layer, schemes[s], &result), PTQ_OK);
            for (size_t g = 0; g < layer.rows * result.scale_columns; g++) {
                size_t first = g * format->group;
                float peak = peak_within(&layer, first / 96, first % 96, 1, format->group);
                double found = group_error(&layer, format, first, result.scales[g]);
                bool is_storable = false;
                for (unsigned code = 1; code < (s ? 255 : 127); code++) {
                    float scale = s ? ldexpf(1, (int)code - 127)
                                    : (float)value_of(&ptq_e4m3, code) / result.global_scale;
                    is_storable |=
                        scale == result.scales[g] &&
                        code == ptq_format_scale_code(format, scale, result.global_scale);
                    if (scale > 0.72 * peak / 6 && scale < 1.56 * peak / 6)
                        assert_true(found <= 1.001 * group_error(&layer, format, first, scale));
                }
                assert_true(is_storable);
            }
            ptq_result_free(&result);
        }
    layer_free(&layer);
}

/* Coupled rows go in batches, out of order, and each must keep its own block's scale. */
static void shared_scales_hold_under_coupling(void **state) {
    (void)state;
    const char *schemes[] = {"fp8,b128,clip=act,coupled", "fp8,tensor,clip=act,coupled",
                             "nvfp4,clip=act,coupled"};
    Layer layer = layer_new(200, 144, 300, PTQ_SCALE_BF16),
          g = layer_new(1, 200, 300, PTQ_SCALE_BF16);
    for (size_t i = 128 * layer.columns; i < layer.rows * layer.columns; i++)
        layer.w[i] /= 64;
    PtqProblem problem = {0};
    PtqCoupling *coupling;
    assert_int_equal(ptq_weights_new(&problem.weights, layer.w, 200, 144, PTQ_SCALE_BF16), PTQ_OK);
    assert_int_equal(ptq_hessian_new(&problem.hessian, layer.h, 144), PTQ_OK);
    coupling = layer_coupling(&g);
    problem.coupling = coupling;
    ptq_weights_share_peak(problem.weights, 896);
    for (size_t s = 0; s < COUNT(schemes); s++) {
        PtqScheme scheme = scheme_of(schemes[s]);
        PtqResult result;
        assert_int_equal(ptq_solve(&problem, &scheme, PTQ_WANT_CODES, (PtqCancel){0}, &result),
                         PTQ_OK);
        for (size_t at = 0; at < layer.rows * layer.columns; at++)
            assert_near(result.values[at],
                        scale_at(&layer, &result, &scheme, at) *
                            ptq_float_decode(scheme.format->element, result.codes[at]),
                        0);
        if (s == 0)
            assert_true(result.scales[2 * layer.rows - 2] < result.scales[0] / 8);
        else
            assert_near(s == 1 ? result.scales[0] : result.global_scale, s == 1 ? 2 : 3, 0);
        ptq_result_free(&result);
    }
    ptq_coupling_free(coupling);
    ptq_hessian_free(problem.hessian);
    ptq_weights_free(problem.weights);
    layer_free(&g);
    layer_free(&layer);
}

static void zeros_get_scales_that_can_be_stored(void **state) {
    (void)state;
    const char *schemes[] = {"fp8,tensor", "fp8,b128,clip=act", "nvfp4,clip=mse", "mxfp4,clip=act",
                             "mxfp4"};
    Layer layer = layer_new(3, 64, 100, PTQ_SCALE_F16);
    memset(layer.w, 0, layer.rows * layer.columns * sizeof *layer.w);
    for (size_t s = 0; s < COUNT(schemes); s++) {
        PtqResult result;
        assert_int_equal(layer_quantize(&layer, schemes[s], &result), PTQ_OK);
        for (size_t i = 0; i < result.scale_rows * result.scale_columns; i++)
            assert_true(isnormal(result.scales[i]));
        for (size_t i = 0; i < layer.rows * layer.columns; i++)
            assert_near(result.values[i], 0, 0);
        ptq_result_free(&result);
    }
    layer_free(&layer);
}

static void activations_follow_the_usual_rules(void **state) {
    (void)state;
    const struct {
        const char *scheme;
        size_t group;
    } cases[] = {{"afp8", 0},
                 {"afp8,ascale=token", 2080},
                 {"afp8,ascale=g128", 128},
                 {"anvfp4", 16},
                 {"amxfp4", 32}};
    Layer x = layer_new(3, 2080, 0, PTQ_SCALE_F16);
    size_t size = x.rows * x.columns;
    float *out = allocate(size, sizeof *out), first_peak = peak_within(&x, 0, 0, 1, 2080);
    x.w[size - 1] = 3 * first_peak;
    for (size_t k = 0; use_kernel(k); k++)
        for (size_t i = 0; i < COUNT(cases); i++) {
            PtqScheme scheme = scheme_of(cases[i].scheme);
            const PtqFormat *format = scheme.activation_format;
            PtqActivationGrid grid;
            assert_int_equal(ptq_activation_grid(&grid, &scheme, x.w, 1, 2080, NULL, PTQ_SCALE_BF16,
                                                 (PtqCancel){0}),
                             PTQ_OK);
            ptq_activation_round(&grid, x.w, x.rows, NULL, out);
            double clipped = 0, flushed = 0;
            float scale = (float)to_bf16(first_peak / 448);
            for (size_t at = 0; at < size; at++) {
                if (cases[i].group && at % 2080 % cases[i].group == 0) {
                    float peak = peak_within(&x, at / 2080, at % 2080, 1, cases[i].group);
                    scale = format->group ? (float)usual_scale(format, peak, 2688 / first_peak)
                                          : peak / 448;
                }
                assert_near(out[at], scale * (float)nearest(format->element, x.w[at] / scale), 0);
                clipped += fabsf(x.w[at]) > scale * format->element->largest * 1.000001;
                flushed += x.w[at] != 0 && out[at] == 0;
            }
            PtqLosses losses = ptq_activation_losses(&grid, x.w, x.rows, NULL);
            assert_near(losses.clipped * (double)size, clipped, 0.01);
            assert_near(losses.flushed * (double)size, flushed, 1);
            ptq_activation_grid_free(&grid);
        }
    free(out);
    layer_free(&x);
}

static void previews_are_near(void **state) {
    (void)state;
    const char *schemes[] = {"fp8,tensor", "fp8,b128", "nvfp4,clip=act", "rtn,mxfp4"};
    Layer layer = layer_new(512, 192, 400, PTQ_SCALE_BF16);
    PtqProblem problem = {0};
    assert_int_equal(ptq_weights_new(&problem.weights, layer.w, 512, 192, PTQ_SCALE_BF16), PTQ_OK);
    assert_int_equal(ptq_hessian_new(&problem.hessian, layer.h, 192), PTQ_OK);
    for (size_t s = 0; s < COUNT(schemes); s++) {
        PtqScheme scheme = scheme_of(schemes[s]);
        PtqResult result;
        PtqPreview preview;
        assert_int_equal(ptq_solve(&problem, &scheme, 0, (PtqCancel){0}, &result), PTQ_OK);
        assert_int_equal(ptq_preview(&problem, &scheme, 64, NULL, (PtqCancel){0}, &preview),
                         PTQ_OK);
        double total = 0;
        for (size_t r = 0; r < layer.rows; r++)
            total += result.row_output_error[r];
        assert_near(10 * log10(ptq_preview_output_total(&preview, NULL) / total), 0, 1);
        ptq_preview_free(&preview);
        ptq_result_free(&result);
    }
    ptq_hessian_free(problem.hessian);
    ptq_weights_free(problem.weights);
    layer_free(&layer);
}

static void words_are_spelled_one_way(void **state) {
    (void)state;
    const char *same[][2] = {{"FP8", "gptq,fp8,row"},
                             {"b128,sym,fp8,ascale=g128,afp8", "gptq,fp8,b128,afp8,ascale=g128"},
                             {"anvfp4,nvfp4,g16,rtn", "rtn,nvfp4,anvfp4"},
                             {"mxfp4,smooth=0.5,amxfp4", "gptq,mxfp4,amxfp4,smooth=0.5"},
                             {"w4,afp8", "gptq,w4,row,asym,afp8"}};
    const char *refused[][2] = {{"fp8,w8", "conflicts"},        {"fp8,nvfp4", "conflicts"},
                                {"fp8,asym", "symmetric"},      {"nvfp4,g32", "groups of 16"},
                                {"mxfp4,b128", "of 32"},        {"w4,b128", "for fp8"},
                                {"fp8,column", "fp8 takes"},    {"a8,ascale=g128", "for afp8"},
                                {"anvfp4,ascale=token", "fix"}, {"afp8,aclip=mse", "aclip"},
                                {"fp8,prune=2:4", "pruning"},   {"nvfp4a16", "--preset"},
                                {"a8,afp8", "conflicts"},       {"gptq,q4_k,afp8", "activation"}};
    char text[PTQ_SCHEME_TEXT];
    for (size_t i = 0; i < COUNT(same); i++) {
        PtqScheme scheme = scheme_of(same[i][0]);
        assert_string_equal(ptq_scheme_format(&scheme, text), same[i][1]);
        assert_false(ptq_scheme_is_integer(&scheme));
    }
    for (size_t i = 0; i < COUNT(refused); i++) {
        PtqScheme scheme;
        assert_false(ptq_scheme_parse(&scheme, refused[i][0], text, sizeof text));
        if (!strstr(text, refused[i][1]))
            fail_msg("%s: %s", refused[i][0], text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_and_tie),
        cmocka_unit_test(every_kernel_rounds_every_tie),
        cmocka_unit_test(the_usual_rules),
        cmocka_unit_test(gptq_follows_the_classical_algorithm),
        cmocka_unit_test(the_search_finds_the_best_storable_scale),
        cmocka_unit_test(shared_scales_hold_under_coupling),
        cmocka_unit_test(zeros_get_scales_that_can_be_stored),
        cmocka_unit_test(activations_follow_the_usual_rules),
        cmocka_unit_test(previews_are_near),
        cmocka_unit_test(words_are_spelled_one_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
