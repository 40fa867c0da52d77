/* `fisher`, `shrink` and `coupled`: each is plain rounding of other weights or under another H. */
#include <lapacke.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "reference.h"

enum { BATCH = 64 };

typedef struct {
    Layer layer, weighted, outputs; /* the last two lend their H, as Fisher's H and as G */
    PtqCoupling *coupling;
    PtqProblem problem;
} Subject;

static Subject subject_new(size_t rows, size_t columns) {
    Subject s = {layer_new(rows, columns, 3 * columns, PTQ_SCALE_BF16),
                 layer_new(1, columns, 2 * columns, PTQ_SCALE_BF16),
                 .outputs = layer_new(1, rows, rows / 2, PTQ_SCALE_BF16)};
    layer_scale_input(&s.weighted, 3, 9);
    assert_int_equal(ptq_weights_new(&s.problem.weights, s.layer.w, rows, columns, PTQ_SCALE_BF16),
                     PTQ_OK);
    assert_int_equal(ptq_hessian_new(&s.problem.hessian, s.layer.h, columns), PTQ_OK);
    assert_int_equal(ptq_hessian_new(&s.problem.fisher, s.weighted.h, columns), PTQ_OK);
    s.coupling = layer_coupling(&s.outputs);
    s.problem.coupling = s.coupling;
    return s;
}

static void subject_free(Subject *s) {
    ptq_weights_free(s->problem.weights);
    ptq_hessian_free(s->problem.hessian);
    ptq_hessian_free(s->problem.fisher);
    ptq_coupling_free(s->coupling);
    layer_free(&s->layer);
    layer_free(&s->weighted);
    layer_free(&s->outputs);
}

static PtqResult solve(const Subject *s, const char *text) {
    PtqScheme scheme = scheme_of(text);
    PtqResult result;
    describe_case(&s->layer, text);
    assert_int_equal(
        ptq_solve(&s->problem, &scheme, PTQ_WANT_CODES | PTQ_WANT_VALUES, (PtqCancel){0}, &result),
        PTQ_OK);
    return result;
}

/* G plus its mean diagonal, for rows that were divided, in the order of falling G_rr. */
static double *ordered_curvature(const Subject *s, size_t *order) {
    size_t m = s->layer.rows;
    const float *g = s->outputs.h, *divisors = s->problem.row_divisors;
    double *ordered = allocate(m * m, sizeof *ordered), mean = 0;
    for (size_t r = 0; r < m; r++) {
        size_t place = 0;
        for (size_t other = 0; other < m; other++)
            place += g[other * (m + 1)] > g[r * (m + 1)];
        order[place] = r;
        mean += g[r * (m + 1)] / (double)m;
    }
    for (size_t a = 0; a < m; a++)
        for (size_t b = 0; b < m; b++)
            ordered[a * m + b] = (g[order[a] * m + order[b]] + (a == b ? mean : 0)) *
                                 (divisors ? divisors[order[a]] * divisors[order[b]] : 1);
    return ordered;
}

/* With the errors E of the rows that are done, tr(Eᵀ·G·E) is least when the rest move by
 * G_rest,rest⁻¹·G_rest,done·E. The next batch aims there. */
static void aim(const Subject *s, const float *rounded, float *targets) {
    size_t m = s->layer.rows, n = s->layer.columns, *order = allocate(m, sizeof *order);
    const float *w = s->layer.w;
    for (size_t done = BATCH; done < m; done += BATCH) {
        double *g = ordered_curvature(s, order), *moves = allocate((m - done) * n, sizeof *moves);
        for (size_t a = done; a < m; a++)
            for (size_t b = 0; b < done; b++)
                for (size_t j = 0; j < n; j++)
                    moves[(a - done) * n + j] +=
                        g[a * m + b] * ((double)w[order[b] * n + j] - rounded[order[b] * n + j]);
        assert_int_equal(LAPACKE_dposv(LAPACK_ROW_MAJOR, 'L', (lapack_int)(m - done), (lapack_int)n,
                                       g + done * (m + 1), (lapack_int)m, moves, (lapack_int)n),
                         0);
        for (size_t a = done; a < m && a < done + BATCH; a++)
            for (size_t j = 0; j < n; j++)
                targets[order[a] * n + j] =
                    (float)(w[order[a] * n + j] + moves[(a - done) * n + j]);
        free(g);
        free(moves);
    }
    free(order);
}

/* The errors are those of Ŵ against W, under the plain H. */
static void check_errors(const Layer *layer, const PtqResult *result) {
    double *delta = allocate(layer->columns, sizeof *delta);
    for (size_t row = 0; row < layer->rows; row++) {
        double squares = 0;
        for (size_t j = 0, i = row * layer->columns; j < layer->columns; j++, i++) {
            delta[j] = (double)result->values[i] - layer->w[i];
            squares += delta[j] * delta[j];
        }
        double form = quadratic_form(layer, delta);
        assert_near(result->row_weight_error[row], squares, 1e-6 * squares);
        assert_near(result->row_output_error[row], form, 5e-4 * form);
    }
    free(delta);
}

/* A target's last digit may tip a scale, which is stored in 8 bits. */
static void check_scales(const Layer *fitted, const char *plain, const PtqResult *result) {
    PtqResult expected;
    assert_int_equal(layer_quantize(fitted, plain, &expected), PTQ_OK);
    size_t count = expected.scale_rows * expected.scale_columns, others = 0;
    assert_int_equal(result->scale_rows * result->scale_columns, count);
    for (size_t i = 0; i < count; i++)
        others += result->scales[i] != expected.scales[i] || result->zeros[i] != expected.zeros[i];
    assert_near((double)others, 0, (double)count / 100);
    ptq_result_free(&expected);
}

static void check_words(const Subject *s, const char *plain, const char *words) {
    char text[PTQ_SCHEME_TEXT];
    snprintf(text, sizeof text, "%s,%s", plain, words);
    PtqScheme scheme = scheme_of(text);
    PtqResult result = solve(s, text);
    size_t m = s->layer.rows, n = s->layer.columns;
    Layer steered = {m, n, PTQ_SCALE_BF16, allocate(m * n, sizeof(float)),
                     allocate(n * n, sizeof(float))};
    const float *h = scheme.fisher ? s->weighted.h : s->layer.h;
    for (size_t i = 0; i < n * n; i++)
        steered.h[i] = (float)(h[i] * (i % (n + 1) ? 1 - scheme.shrink : 1));
    memcpy(steered.w, s->layer.w, m * n * sizeof(float));
    if (scheme.coupled)
        aim(s, result.values, steered.w);
    check_sweep(&steered, plain, &result);
    check_errors(&s->layer, &result);
    Layer fitted = steered;
    if (scheme.granularity == PTQ_TENSOR || scheme.granularity == PTQ_COLUMN)
        fitted.w = s->layer.w;
    check_scales(&fitted, plain, &result);
    layer_free(&steered);
    ptq_result_free(&result);
}

static void test_each_word_and_all(void **state) {
    (void)state;
    static const char *const schemes[] = {"w3,g8", "w3,g16,clip=act", "w4,row,sym,order=natural",
                                          "w4,tensor,clip=act", "w3,column"};
    static const char *const words[] = {"fisher", "shrink=0.3", "shrink=1", "coupled",
                                        "fisher,shrink=0.1,coupled"};
    Subject s = subject_new(150, 29);
    for (size_t kernel = 0; use_kernel(kernel); kernel++) {
        for (size_t i = 0; i < COUNT(schemes); i++)
            for (size_t w = 0; w < COUNT(words); w++)
                check_words(&s, schemes[i], words[w]);
        check_words(&s, "rtn,w3,g8,clip=act", "fisher");
    }
    subject_free(&s);
}

/* Around a batch of rows and a tile of columns. */
static void test_awkward_shapes_with_divided_rows(void **state) {
    (void)state;
    static const size_t shapes[][2] = {{2, 9}, {64, 7}, {65, 197}, {128, 5}, {193, 17}};
    float divisors[193];
    for (size_t r = 0; r < COUNT(divisors); r++)
        divisors[r] = 0.5F + (float)(r % 7) / 4;
    for (size_t i = 0; i < COUNT(shapes); i++) {
        Subject s = subject_new(shapes[i][0], shapes[i][1]);
        s.problem.row_divisors = divisors;
        check_words(&s, "w3,g32,clip=act", "fisher,coupled");
        subject_free(&s);
    }
}

static void test_threads_and_earlier_calls_change_nothing(void **state) {
    (void)state;
    static const char *const schemes[] = {"w3,g16,clip=act,fisher,shrink=0.1,coupled", "w3,g16",
                                          "w3,g16,shrink=0.1", "w3,g16,fisher", "w3,g16,coupled"};
    int threads = omp_get_max_threads();
    Subject used = subject_new(131, 200);
    for (size_t turn = 0; turn < 2 * COUNT(schemes); turn++) {
        Subject fresh = subject_new(131, 200);
        omp_set_num_threads(1);
        PtqResult alone = solve(&fresh, schemes[turn % COUNT(schemes)]);
        omp_set_num_threads(3);
        PtqResult after = solve(&used, schemes[turn % COUNT(schemes)]);
        assert_memory_equal(after.values, alone.values, sizeof(float) * 131 * 200);
        assert_memory_equal(after.row_output_error, alone.row_output_error, sizeof(double) * 131);
        ptq_result_free(&alone);
        ptq_result_free(&after);
        subject_free(&fresh);
    }
    omp_set_num_threads(threads);
    subject_free(&used);
}

static void test_a_useless_g_is_refused(void **state) {
    (void)state;
    static const struct {
        float g[3];
        PtqStatus status;
    } cases[] = {
        {{0, 0, 0}, PTQ_HESSIAN_ZERO},
        {{INFINITY, 0, 1}, PTQ_HESSIAN_NOT_FINITE},
        {{1, NAN, 1}, PTQ_HESSIAN_NOT_FINITE},
        {{1, 5, 1}, PTQ_NOT_FACTORABLE},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        PtqCoupling *coupling;
        assert_int_equal(ptq_coupling_new(&coupling, cases[i].g, 2, (PtqCancel){0}),
                         cases[i].status);
        assert_null(coupling);
    }
}

static bool stop_past_half(void *context, double share) {
    *(double *)context = share;
    return share < 0.5;
}

static void test_a_report_can_cancel(void **state) {
    (void)state;
    Subject s = subject_new(160, 8);
    PtqScheme scheme = scheme_of("coupled");
    PtqResult result;
    double share = 0;
    s.problem.report = stop_past_half;
    s.problem.context = &share;
    assert_int_equal(ptq_solve(&s.problem, &scheme, 0, (PtqCancel){0}, &result), PTQ_CANCELLED);
    assert_near(share, 128.0 / 160, 1e-12);
    assert_null(result.row_weight_error);
    subject_free(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_word_and_all),
        cmocka_unit_test(test_awkward_shapes_with_divided_rows),
        cmocka_unit_test(test_threads_and_earlier_calls_change_nothing),
        cmocka_unit_test(test_a_useless_g_is_refused),
        cmocka_unit_test(test_a_report_can_cancel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
