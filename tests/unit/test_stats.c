#include "support.h"

#include <gsl/gsl_randist.h>
#include <gsl/gsl_statistics_float.h>
#include <stdlib.h>

#include "stats/summary.h"

enum { ROWS = 400, COLUMNS = 50, COUNT = ROWS * COLUMNS, BINS = 16 };

static float values[COUNT];

static int fill_values(void **state) {
    (void)state;
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (size_t i = 0; i < COUNT; i++)
        values[i] = (float)(0.5 + gsl_ran_laplace(random, 1));
    values[123 * COLUMNS + 7] = -32;
    values[300 * COLUMNS + 9] = 16;
    gsl_rng_free(random);
    return 0;
}

static Profile *profile_of(size_t first, size_t rows) {
    Error error;
    Profile *profile = profile_new(COLUMNS, &error);
    profile_add(profile, values + first * COLUMNS, rows, first);
    return profile;
}

static void merged_parts_give_the_figures_of_the_whole(void **state) {
    (void)state;
    Profile *profile = profile_of(0, 200), *second = profile_of(200, 200);
    profile_merge(profile, second);
    Error error;
    Summary summary;
    assert_ok(profile_summarize(profile, &summary, &error), &error);
    assert_near(summary.mean, gsl_stats_float_mean(values, 1, COUNT), 1e-9);
    assert_near(summary.deviation, gsl_stats_float_sd(values, 1, COUNT), 1e-4);
    assert_near(summary.kurtosis, gsl_stats_float_kurtosis(values, 1, COUNT) + 3, 1e-2);

    Outlier top[2];
    assert_int_equal(profile_top_channels(profile, top, 2), 2);
    for (int i = 0; i < 2; i++) {
        const Outlier *listed = i ? top : profile->outliers;
        assert_true(listed[0].row == 123 && listed[0].column == 7 && listed[0].value == -32);
        assert_true(listed[1].row == 300 && listed[1].column == 9 && listed[1].value == 16);
    }
    free(profile);
    free(second);
}

static void the_histogram_counts_every_value_and_the_largest(void **state) {
    (void)state;
    Profile *profile = profile_of(0, ROWS);
    double counts[BINS], expected[BINS] = {0};
    Error error;
    assert_ok(profile_histogram(profile, -32, 16, counts, BINS, &error), &error);
    for (size_t i = 0; i < COUNT; i++)
        expected[values[i] == 16 ? BINS - 1 : (int)((values[i] + 32.0) / 3)]++;
    for (int bin = 0; bin < BINS; bin++)
        assert_near(counts[bin], expected[bin], 1e-6);
    assert_near(counts[BINS - 1], 1, 0);
    free(profile);
}

static void a_constant_matrix_has_one_bin(void **state) {
    (void)state;
    Error error;
    Profile *profile = profile_new(2, &error);
    profile_add(profile, (float[]){3, 3, 3, 3}, 2, 0);
    double counts[3];
    Summary summary;
    assert_ok(profile_histogram(profile, 3, 3, counts, 3, &error), &error);
    assert_ok(profile_summarize(profile, &summary, &error), &error);
    assert_near(counts[1], 4, 0);
    assert_true(summary.deviation == 0 && isnan(summary.kurtosis));
    free(profile);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merged_parts_give_the_figures_of_the_whole),
        cmocka_unit_test(the_histogram_counts_every_value_and_the_largest),
        cmocka_unit_test(a_constant_matrix_has_one_bin),
    };
    return cmocka_run_group_tests(tests, fill_values, NULL);
}
