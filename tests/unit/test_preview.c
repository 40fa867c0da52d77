/* Previews against the trials that they stand in for, on the demo. */
#include "support.h"

#include <math.h>

#include "base/memory.h"
#include "demo_study.h"
#include "inspect/inspect.h"
#include "inspect/preview.h"

static int open_study(void **state) {
    *state = demo_study_open(1024, 128);
    return 0;
}

static PtqScheme scheme_of(const char *text) {
    PtqScheme scheme;
    char reason[256];
    assert_true(ptq_scheme_parse(&scheme, text, reason, sizeof reason));
    return scheme;
}

static size_t backward_layer(Study *study, const char *name) {
    size_t layer;
    Error error;
    assert_ok(model_find_layer(study_model(study), name, &layer, &error) &&
                  study_prepare(study, layer, NULL, &error) &&
                  study_backward(study, layer, NULL, &error),
              &error);
    return layer;
}

/* The tolerances are in dB. */
static void compare(Study *study, size_t layer, const char *text, size_t rows, double of_errors,
                    double of_kl) {
    PtqScheme scheme = scheme_of(text);
    Trial trial = {0};
    Preview preview = {0};
    Error error;
    assert_ok(study_probe(study, layer, &scheme, &trial, NULL, &error) &&
                  study_preview(study, layer, &scheme, rows, &preview, NULL, &error),
              &error);
    assert_int_equal(preview.rows, rows);
    assert_near(preview.bits_per_weight, trial.result.bits_per_weight, 0);
    if (ptq_scheme_changes_weights(&scheme))
        assert_near(result_sqnr(preview.weight_error / trial.result.weight_error), 0, of_errors);
    else
        assert_near(preview.weight_error, 0, 0);
    assert_near(result_sqnr(preview.output_error / trial.result.output_error), 0, of_errors);
    assert_near(result_sqnr(preview.predicted_kl / trial.result.predicted_kl), 0, of_kl);
}

static const char *const schemes[] = {
    "gptq,w4,g64,asym",
    "gptq,w3,row,sym,clip=mse",
    "rtn,w4,row,asym",
    "gptq,w4,tensor,asym",
    "gptq,w4,tensor,asym,clip=mse",
    "rtn,w3,column,sym,clip=0.9",
    "gptq,w4,column,asym",
    "gptq,w4,row,asym,prune=2:4",
    "q4_0",
    "gptq,nvfp4",
    "gptq,fp8,b128",
};

static void a_sample_of_every_row_is_the_trial(void **state) {
    const Model *model = study_model(*state);
    size_t layer = backward_layer(*state, "5.self_attn.q_proj");
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        compare(*state, layer, schemes[i], model->layers[layer].rows, 0.001, 0.001);
    compare(*state, layer, "gptq,w4,row,asym,smooth=0.5", model->layers[layer].rows, 0.001, 0.001);
    layer = backward_layer(*state, "embed_tokens");
    compare(*state, layer, "rtn,w4,row,asym", model->layers[layer].rows, 0.001, 0.001);
}

static void a_few_rows_come_close(void **state) {
    size_t layer = backward_layer(*state, "5.mlp.down_proj");
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        compare(*state, layer, schemes[i], 16, 0.5, 1.5);
    compare(*state, layer, "gptq,w3,column,asym,clip=mse", 48, 0.5, 1.5);
}

static const char *const with_activations[] = {
    "gptq,w8,row,sym,a8",
    "gptq,w4,g64,asym,a4,ascale=token",
    "rtn,w16,row,asym,a6,aclip=mse",
    "gptq,w8,row,sym,a6,smooth=0.5",
    "gptq,fp8,tensor,afp8",
    "gptq,fp8,b128,afp8,ascale=g128",
    "gptq,nvfp4,anvfp4,smooth=0.5",
    "rtn,mxfp4,amxfp4",
};

/* Every row leaves only the draw of calibration tokens to chance. */
static void rounded_activations_come_close(void **state) {
    size_t layer = backward_layer(*state, "5.mlp.down_proj");
    for (size_t i = 0; i < COUNT_OF(with_activations); i++) {
        compare(*state, layer, with_activations[i], study_model(*state)->layers[layer].rows, 0.3,
                0.02);
        compare(*state, layer, with_activations[i], 32, 0.5, 1.5);
    }
}

static void the_first_kl_does_not_wait_for_the_calibration_tokens(void **state) {
    size_t layer = backward_layer(*state, "4.self_attn.o_proj");
    PtqScheme plain = ptq_scheme_default(), scheme = scheme_of("gptq,nvfp4,anvfp4,smooth=0.5");
    Trial trial = {0};
    Preview preview = {0};
    Error error;
    assert_ok(study_probe(*state, layer, &plain, &trial, NULL, &error) &&
                  study_preview(*state, layer, &scheme, 64, &preview, NULL, &error) &&
                  study_probe(*state, layer, &scheme, &trial, NULL, &error),
              &error);
    assert_true(isnan(preview.output_error));
    assert_near(result_sqnr(preview.predicted_kl / trial.result.predicted_kl), 0, 1);
}

static void quick_or_unloaded_layers_get_none(void **state) {
    PtqScheme scheme = ptq_scheme_default();
    size_t layer = backward_layer(*state, "5.mlp.up_proj");
    Preview preview;
    Error error;
    assert_false(study_preview(*state, layer, &scheme, 16, &preview, NULL, &error));
    compare(*state, layer, "gptq,w4,row,asym", 32, 0.5, 1.5);
    assert_int_equal(study_preview_rows(*state, layer, &scheme), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sample_of_every_row_is_the_trial),
        cmocka_unit_test(a_few_rows_come_close),
        cmocka_unit_test(rounded_activations_come_close),
        cmocka_unit_test(the_first_kl_does_not_wait_for_the_calibration_tokens),
        cmocka_unit_test(quick_or_unloaded_layers_get_none),
    };
    return cmocka_run_group_tests(tests, open_study, demo_study_teardown);
}
