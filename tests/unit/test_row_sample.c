/* Predictions from a sample of rows against those from all rows, on the demo. */
#include "support.h"

#include <math.h>

#include "demo_study.h"
#include "study/study_private.h"

static int open_study(void **state) {
    *state = demo_study_open(512, 64);
    return 0;
}

static PtqScheme scheme_of(const char *text) {
    PtqScheme scheme;
    Error error;
    assert_ok(scheme_parse(&scheme, text, &error), &error);
    return scheme;
}

/* The sampled prediction over the exact one. */
static double ratio_of(Study *study, const char *name, const char *words, size_t rows) {
    PtqScheme scheme = scheme_of(words);
    SampleSession session = {0};
    Result sampled;
    Trial exact;
    size_t layer;
    Error error;
    assert_ok(model_find_layer(study->model, name, &layer, &error), &error);
    assert_ok(study_prepare(study, layer, NULL, &error), &error);
    assert_ok(study_backward(study, layer, NULL, &error), &error);
    assert_ok(sample_session_score(study, &session, layer, &scheme, &sampled, NULL, &error),
              &error);
    sample_session_close(&session);
    assert_ok(study_probe(study, layer, &scheme, &exact, NULL, &error), &error);
    assert_int_equal(sampled.sampled_rows, rows);
    assert_near(sampled.bytes, exact.result.bytes, 0);
    assert_true(isnan(sampled.output_error));
    return sampled.predicted_kl / exact.result.predicted_kl;
}

static void a_sample_of_all_rows_is_exact(void **state) {
    const char *const schemes[] = {"gptq,w3,g64", "rtn,w4,clip=act", "gptq,mxfp4",
                                   "gptq,q4_k,fisher,awq=0.25,shrink=0.1"};
    for (size_t i = 0; i < sizeof schemes / sizeof *schemes; i++)
        assert_near(ratio_of(*state, "5.self_attn.k_proj", schemes[i], 128), 1, 1e-3);
}

static void a_sample_of_some_rows_is_near(void **state) {
    const char *const layers[] = {"5.mlp.down_proj", "5.mlp.up_proj", "4.mlp.gate_proj",
                                  "4.self_attn.q_proj"};
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++)
        assert_near(ratio_of(*state, layers[i], "gptq,q4_k,fisher,awq=0.25", 128), 1, 0.15);
    assert_near(ratio_of(*state, "embed_tokens", "gptq,q4_k", 128), 1, 0.15);
}

static void rows_that_share_anything_are_not_sampled(void **state) {
    (void)state;
    const char *const shared[] = {"w4,tensor", "w4,column", "fp8,b128", "nvfp4", "w8,a8"};
    for (size_t i = 0; i < sizeof shared / sizeof *shared; i++) {
        PtqScheme scheme = scheme_of(shared[i]);
        assert_false(row_sample_suits(&scheme));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sample_of_all_rows_is_exact),
        cmocka_unit_test(a_sample_of_some_rows_is_near),
        cmocka_unit_test(rows_that_share_anything_are_not_sampled),
    };
    return cmocka_run_group_tests(tests, open_study, demo_study_teardown);
}
