/* What calibration gathers for `fisher`, `coupled` and `awq`, and the windows that it leaves for
 * predictions, on a small random Llama whose query heads share values three to one. */
#include "support.h"

#include <stdio.h>

#include "base/memory.h"
#include "calibrate/curvature.h"
#include "demo_study.h"
#include "eval/smoothing.h"
#include "format/tensor.h"
#include "forward/fold.h"
#include "stats/token_sample.h"
#include "study/study_private.h"

enum { LENGTH = 9, WINDOWS = 16, TOKENS = WINDOWS * LENGTH, VOCABULARY = 53, WIDEST = 60 };

/* The text has `available` windows, and each starts with its own number. */
static Study *open_study(size_t available) {
    char row[4 * VOCABULARY * LENGTH] = "{\"input_ids\": [0";
    unsigned short seed[3] = {1, 2, 3};
    size_t used = strlen(row);
    for (size_t t = 1; t < available * LENGTH; t++)
        used += (size_t)snprintf(row + used, sizeof row - used, ",%zu",
                                 t % LENGTH ? (size_t)nrand48(seed) % VOCABULARY : t / LENGTH);
    used += (size_t)snprintf(row + used, sizeof row - used, "]}\n");
    Path text = scratch_file("ids.jsonl", row, used);
    Study *study = small_study_open("tests/data/family/llama", text, TOKENS, LENGTH);
    Error error;
    assert_ok(study_need_calibration(study, NULL, &error), &error);
    return study;
}

static size_t layer_named(const Study *study, const char *name) {
    size_t layer;
    Error error;
    assert_ok(model_find_layer(study->model, name, &layer, &error), &error);
    return layer;
}

static void the_probe_shares_no_window_with_calibration(void **state) {
    (void)state;
    for (size_t spare = WINDOWS / 2; WINDOWS + spare <= VOCABULARY; spare++) {
        Study *study = open_study(WINDOWS + spare);
        const Windows *both[] = {&study->calibration_text.windows, study->probe.windows};
        bool is_taken[VOCABULARY] = {false};
        assert_int_equal(both[0]->count, WINDOWS);
        assert_int_equal(both[1]->count, WINDOWS / 2);
        for (size_t part = 0; part < 2; part++)
            for (size_t i = 0; i < both[part]->count; i++) {
                int32_t number = both[part]->ids[i * LENGTH];
                assert_false(is_taken[number]);
                assert_true(part == 1 || (size_t)number == i * (WINDOWS + spare) / WINDOWS);
                is_taken[number] = true;
            }
        study_close(study);
    }
}

static void few_spare_windows_are_cut_twice_and_too_few_are_not_used(void **state) {
    (void)state;
    Study *study = open_study(WINDOWS + 3);
    const Windows *probe = study->probe.windows;
    size_t tokens = (size_t)3 * LENGTH;
    assert_false(study->probe_is_fitted);
    assert_int_equal(probe->count, 6);
    for (size_t t = 0; t < tokens; t++)
        assert_int_equal(probe->ids[tokens + t], probe->ids[(t + LENGTH / 2) % tokens]);
    study_close(study);
    study = open_study(WINDOWS + 1);
    assert_true(study->probe_is_fitted);
    assert_ptr_equal(study->probe.windows, &study->calibration_text.windows);
    study_close(study);
}

/* So few tokens all fit in the predictor's sample, which thus holds each x and g² / TOKENS. */
static void check_curvature(Study *study, size_t layer) {
    size_t m = study->model->layers[layer].rows, n = study->model->layers[layer].columns;
    Sensitivity sample = {0};
    Blob fisher = {0}, coupling = {0};
    Error error;
    assert_ok(sensitivity_get(&sample, &study->probe, 0, layer, NULL, &error), &error);
    assert_ok(curvature_get(&study->calibration, layer, PTQ_NEEDS_FISHER, &fisher, NULL, &error),
              &error);
    assert_ok(
        curvature_get(&study->calibration, layer, PTQ_NEEDS_COUPLING, &coupling, NULL, &error),
        &error);
    double h[WIDEST * WIDEST] = {0}, g[WIDEST] = {0}, total = 0;
    for (size_t t = 0; t < SAMPLED_TOKENS; t++) {
        const float *x = sample.sampled_inputs + t * n;
        double square = 0;
        for (size_t r = 0; r < m; r++) {
            square += sample.sampled_weights[t * m + r];
            g[r] += (double)sample.sampled_weights[t * m + r] * TOKENS;
        }
        total += sqrt(square);
        for (size_t i = 0; i < n * n; i++)
            h[i] += sqrt(square) * x[i / n] * x[i % n];
    }
    for (size_t i = 0; i < n * n; i++)
        assert_near(((const float *)fisher.data)[ptq_lower_index(i / n, i % n)], h[i] / total,
                    1e-5 * sqrt(h[i / n * (n + 1)] * h[i % n * (n + 1)]) / total);
    for (size_t r = 0; r < m; r++)
        assert_near(((const float *)coupling.data)[ptq_lower_index(r, r)], g[r], 1e-5 * g[r]);
    sensitivity_close(&sample);
    blob_close(&fisher);
    blob_close(&coupling);
}

static void curvature_is_the_sum_over_tokens(void **state) {
    (void)state;
    Study *study = open_study(WINDOWS);
    for (size_t i = study->model->layer_count; i-- > 0;)
        if (study->model->layers[i].role == ROLE_BLOCK)
            check_curvature(study, i);
    study_close(study);
}

static void add_normalized_squares(const Layer *reader, double *squares) {
    Error error;
    AUTO_FREE float *w = layer_load(reader, &error);
    size_t count = reader->rows * reader->columns;
    double mean = 0;
    for (size_t i = 0; i < count; i++)
        mean += (double)w[i] * w[i] / (double)count;
    for (size_t i = 0; i < count; i++)
        squares[i % reader->columns] += (double)w[i] * w[i] / mean;
}

/* The nearby factor that leaves a norm's weight exact in BF16. */
static double snapped(double factor, double weight) {
    int exponent;
    double fraction = frexp(weight / factor, &exponent);
    return weight / ldexp(rint(fraction * 256), exponent - 8);
}

/* `readers` layers from this one on share the input. The factors' geometric mean is 1. */
static void check_awq(Study *study, const char *name, size_t readers, size_t heads_sharing) {
    enum { HEAD = 10 };
    size_t layer = layer_named(study, name), n = study->model->layers[layer].columns;
    Error error;
    Input *input = calibration_input(&study->calibration, layer, NULL, &error);
    const float *x = calibration_activations(&study->calibration, layer, input, NULL, &error);
    double of_inputs[WIDEST] = {0}, of_weights[WIDEST] = {0}, expected[WIDEST], centre = 0;
    for (size_t i = 0; i < TOKENS * n; i++)
        of_inputs[i % n] += i / n % LENGTH ? (double)x[i] * x[i] : 0;
    for (size_t i = 0; i < readers; i++)
        add_normalized_squares(&study->model->layers[layer + i], of_weights);
    for (size_t c = 0; c < n; c++) {
        double above = 0, below = 0;
        for (size_t k = c % HEAD; k < n; k += HEAD)
            if (k / HEAD / heads_sharing == c / HEAD / heads_sharing) {
                above += of_inputs[k];
                below += of_weights[k];
            }
        expected[c] = pow(sqrt(above / below), 0.3);
        centre += log(expected[c]) / (double)n;
    }
    AUTO_FREE float *factors = smoothing_divisors(&study->calibration, layer + readers - 1,
                                                  &(PtqScheme){.awq = 0.3}, NULL, &error);
    assert_ok(factors != NULL, &error);
    const Step *producer = fold_find(study->model, layer).step;
    AUTO_FREE float *norm =
        producer->operation == OP_LINEAR ? NULL : tensor_load(producer->weight, false, &error);
    for (size_t c = 0; factors && c < n; c++) {
        double factor = expected[c] / exp(centre);
        assert_near(factors[c], norm ? snapped(factor, norm[c]) : factor, 1e-5);
    }
    input_release(input);
}

static void awq_factors_follow_their_definition(void **state) {
    (void)state;
    Study *study = open_study(WINDOWS);
    check_awq(study, "1.self_attn.q_proj", 3, 1);
    check_awq(study, "1.self_attn.o_proj", 1, 3);
    check_awq(study, "0.mlp.gate_proj", 2, 1);
    check_awq(study, "0.mlp.down_proj", 1, 1);
    study_close(study);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_probe_shares_no_window_with_calibration),
        cmocka_unit_test(few_spare_windows_are_cut_twice_and_too_few_are_not_used),
        cmocka_unit_test(curvature_is_the_sum_over_tokens),
        cmocka_unit_test(awq_factors_follow_their_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
