/* Activation grids against plain loops in double over the values themselves. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ptq/activations.h"
#include "reference.h"

enum { TOKENS = 3001, COLUMNS = 35, DEAD = 3, SPIKY = 1, BINS = 2048 };

static const size_t checked_columns[] = {0, SPIKY, 2, 4, COLUMNS - 1};
static float x[TOKENS * COLUMNS], divisors[COLUMNS];

/* The values under one scale. */
typedef struct {
    size_t count;
    double *values;
    double low, high, peak, top;
    bool symmetric;
} Cell;

typedef struct {
    double scale, zero;
} Grid;

/* Channels with heavy tails, one sign, no values at all, and one outlier far above the rest. */
static int make_inputs(void **state) {
    (void)state;
    Layer source = layer_new(TOKENS, COLUMNS, 0, PTQ_SCALE_F16);
    for (size_t i = 0; i < COUNT(x); i++) {
        size_t j = i % COLUMNS;
        float value = 20 * source.w[i];
        x[i] = j == DEAD ? 0 : value;
        if (j == 2 || j == 4)
            x[i] = j == 2 ? fmaxf(value, 0) : -value * value;
        divisors[j] = 0.7F + (float)(j % 5) / 3;
    }
    x[SPIKY] = 90;
    layer_free(&source);
    return 0;
}

static Cell gather(const PtqScheme *scheme, size_t column) {
    Cell cell = {.values = allocate(COUNT(x), sizeof(double)),
                 .top = ldexp(1, scheme->activation_bits) - 1,
                 .symmetric = scheme->activation_symmetric};
    for (size_t i = 0; i < COUNT(x); i++) {
        if (scheme->activation_scale == PTQ_ASCALE_CHANNEL && i % COLUMNS != column)
            continue;
        double value = x[i] / divisors[i % COLUMNS];
        cell.values[cell.count++] = value;
        cell.low = fmin(cell.low, value);
        cell.high = fmax(cell.high, value);
    }
    cell.peak = fmax(-cell.low, cell.high);
    if (cell.symmetric) {
        cell.low = -cell.peak;
        cell.high = cell.peak;
    }
    return cell;
}

static Grid grid_within(const Cell *cell, double limit) {
    double low = fmax(cell->low, -limit), high = fmin(cell->high, limit);
    double scale = stored_scale((high - low) / cell->top, PTQ_SCALE_F16);
    return (Grid){scale,
                  cell->symmetric ? (cell->top + 1) / 2 : fmin(rint(-low / scale), cell->top)};
}

/* The inverse of grid_within. */
static double limit_of(const Cell *cell, Grid grid) {
    double width = grid.scale * cell->top;
    return fmax(width / 2, width - fmin(-cell->low, cell->high));
}

static double squared_error(const Cell *cell, Grid grid) {
    double sum = 0;
    for (size_t i = 0; i < cell->count; i++) {
        double level = rint(cell->values[i] / grid.scale), most = cell->top - grid.zero;
        level = level > most ? most : level;
        double miss = cell->values[i] - grid.scale * (level < -grid.zero ? -grid.zero : level);
        sum += miss * miss;
    }
    return sum;
}

static void check_none(const Cell *cell, Grid actual) {
    Grid expected = grid_within(cell, cell->peak);
    assert_near(actual.scale, expected.scale, 0);
    assert_near(actual.zero, expected.zero, 0);
}

/* Within one bin, 1/64 of an octave's start for a channel and 1/1024 for a tensor, and the rounding
 * of the scale. */
static void check_percentile(const Cell *cell, Grid actual) {
    double expected = magnitude_percentile(cell->values, cell->count, 99.5);
    double tolerance = (cell->count == TOKENS ? 0x1p-6 : 0x1p-10) + 0x1p-10;
    assert_near(limit_of(cell, actual), expected, tolerance * expected);
}

static void check_mse(const Cell *cell, Grid actual) {
    double least = INFINITY;
    for (int i = 0; i < 100; i++)
        least = fmin(least, squared_error(cell, grid_within(cell, cell->peak * pow(0.94, i))));
    assert_near(fmax(squared_error(cell, actual) / least, 1), 1, 0.03);
}

static double divergence(const Cell *cell, const double *counts, size_t bins) {
    double limit = cell->peak * (double)bins / BINS, p[BINS] = {0}, total = 0, sum = 0;
    size_t levels =
        (size_t)rint((cell->top + 1) * limit / (fmin(cell->high, limit) + fmin(-cell->low, limit)));
    if (levels > bins)
        return INFINITY;
    for (size_t bin = 0; bin < BINS; bin++) {
        p[bin < bins ? bin : bins - 1] += counts[bin];
        total += counts[bin];
    }
    for (size_t level = 0; level < levels; level++) {
        size_t first = level * bins / levels, end = (level + 1) * bins / levels;
        double mass = 0, filled = 0;
        for (size_t bin = first; bin < end; bin++) {
            mass += counts[bin];
            filled += p[bin] > 0;
        }
        for (size_t bin = first; bin < end; bin++)
            sum += p[bin] > 0 ? p[bin] * log(p[bin] * filled / mass) : 0;
    }
    return sum / total;
}

/* A tensor tries every count of bins, and a channel steps down by a 32nd. */
static void check_kl(const Cell *cell, Grid actual) {
    double counts[BINS] = {0}, least = INFINITY, best = 0;
    for (size_t i = 0; i < cell->count; i++)
        counts[(size_t)fmin(fabs(cell->values[i]) / cell->peak * BINS, BINS - 1)]++;
    counts[0] = counts[1];
    for (size_t bins = BINS; bins > 0; bins -= cell->count == TOKENS ? 1 + bins / 32 : 1) {
        double loss = divergence(cell, counts, bins);
        if (loss < least) {
            least = loss;
            best = cell->peak * (double)bins / BINS;
        }
    }
    assert_near(limit_of(cell, actual), best, 0x1p-9 * best);
}

static void check_rounding(const PtqActivationGrid *grid) {
    float *out = allocate(COUNT(x), sizeof *out);
    memcpy(out, x, sizeof x);
    ptq_activation_round(grid, out, TOKENS, divisors, out);
    double top = ldexp(1, grid->bits) - 1, beyond = 0, near = 0;
    for (size_t i = 0; i < COUNT(x); i++) {
        size_t k = grid->kind == PTQ_ASCALE_CHANNEL ? i % COLUMNS : 0;
        float exact = x[i] / divisors[i % COLUMNS] / grid->scales[k];
        double zero = grid->zeros[k], code = exact + zero;
        assert_near(out[i], grid->scales[k] * fmin(fmax(rintf(exact), -zero), top - zero), 0);
        beyond += code < -1 || code > top + 1;
        near += exact != 0 && (code < 1 || code > top - 1);
    }
    assert_in_range(lround(grid->clipped * TOKENS * COLUMNS), beyond, near);
    free(out);
}

static void check_grids(const char *text, void (*check)(const Cell *cell, Grid actual)) {
    PtqScheme scheme = scheme_of(text);
    size_t cells = scheme.activation_scale == PTQ_ASCALE_CHANNEL ? COUNT(checked_columns) : 1;
    for (size_t kernel = 0; use_kernel(kernel); kernel++) {
        describe_case(&(Layer){.rows = TOKENS, .columns = COLUMNS}, text);
        PtqActivationGrid grid;
        assert_int_equal(ptq_activation_grid(&grid, &scheme, x, TOKENS, COLUMNS, divisors,
                                             PTQ_SCALE_F16, (PtqCancel){0}),
                         PTQ_OK);
        for (size_t i = 0; i < cells; i++) {
            size_t j = checked_columns[i];
            Cell cell = gather(&scheme, j);
            check(&cell, (Grid){grid.scales[j], grid.zeros[j]});
            free(cell.values);
        }
        check_rounding(&grid);
        ptq_activation_grid_free(&grid);
    }
}

static void test_full_range(void **state) {
    (void)state;
    check_grids("a8", check_none);
    check_grids("a5,azero=off", check_none);
    check_grids("a4,ascale=channel", check_none);
    check_grids("a7,ascale=channel,azero=off", check_none);
}

static void test_percentile(void **state) {
    (void)state;
    check_grids("a8,aclip=p99.5", check_percentile);
    check_grids("a6,ascale=channel,aclip=p99.5", check_percentile);
    check_grids("a4,ascale=channel,aclip=p99.5,azero=off", check_percentile);
}

static void test_mse(void **state) {
    (void)state;
    check_grids("a4,aclip=mse", check_mse);
    check_grids("a8,aclip=mse,azero=off", check_mse);
    check_grids("a4,ascale=channel,aclip=mse,azero=off", check_mse);
    check_grids("a7,ascale=channel,aclip=mse", check_mse);
}

static void test_kl(void **state) {
    (void)state;
    check_grids("a8,aclip=kl", check_kl);
    check_grids("a4,aclip=kl,azero=off", check_kl);
    check_grids("a6,ascale=channel,aclip=kl", check_kl);
}

static void test_token_grids(void **state) {
    (void)state;
    const float rows[] = {-1, 0.4F, 14, 0, 0, 0, 30, 2.9F, 3.1F},
                expected[] = {-1, 0, 14, 0, 0, 0, 30, 2, 4};
    PtqScheme scheme = scheme_of("a4,ascale=token");
    PtqActivationGrid grid;
    float out[COUNT(rows)];
    assert_int_equal(
        ptq_activation_grid(&grid, &scheme, rows, 3, 3, NULL, PTQ_SCALE_F16, (PtqCancel){0}),
        PTQ_OK);
    ptq_activation_round(&grid, rows, 3, NULL, out);
    for (size_t i = 0; i < COUNT(rows); i++)
        assert_near(out[i], expected[i], 0);
    assert_true(!grid.scales && grid.low == -1 && grid.high == 30);
    assert_near(grid.typical_high, 44.0 / 3, 1e-5);
    ptq_activation_grid_free(&grid);
}

static bool always(void *context) {
    (void)context;
    return true;
}

static PtqStatus status_of(const char *text, float value, size_t tokens, PtqCancel cancel) {
    PtqScheme scheme = scheme_of(text);
    PtqActivationGrid grid;
    PtqStatus status =
        ptq_activation_grid(&grid, &scheme, &value, tokens, 1, NULL, PTQ_SCALE_F16, cancel);
    assert_int_equal(grid.scales != NULL, status == PTQ_OK);
    ptq_activation_grid_free(&grid);
    return status;
}

static void test_failures(void **state) {
    (void)state;
    PtqCancel never = {0};
    assert_int_equal(status_of("a16", 1, 1, never), PTQ_BAD_SCHEME);
    assert_int_equal(status_of("a8", 1, 0, never), PTQ_BAD_SHAPE);
    assert_int_equal(status_of("a8", 1e9F, 1, never), PTQ_INPUT_SCALE_TOO_LARGE);
    assert_int_equal(status_of("a8,aclip=mse", INFINITY, 1, never), PTQ_HESSIAN_NOT_FINITE);
    assert_int_equal(status_of("a8,aclip=kl", 1, 1, (PtqCancel){always, NULL}), PTQ_CANCELLED);
    assert_int_equal(status_of("a8,aclip=kl", 0, 1, never), PTQ_OK);
}

static void test_smoothing(void **state) {
    (void)state;
    const float inputs[] = {16, 0, 5}, weights[] = {0.0625F, 2, 0};
    float out[3];
    ptq_smoothing(inputs, weights, 3, 0.75, out);
    assert_true(out[0] == 16 && out[1] == 1 && out[2] == 1);
    ptq_smoothing(inputs, inputs, 1, 0.25, out);
    assert_near(out[0], 0.25, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_full_range),  cmocka_unit_test(test_percentile),
        cmocka_unit_test(test_mse),         cmocka_unit_test(test_kl),
        cmocka_unit_test(test_token_grids), cmocka_unit_test(test_failures),
        cmocka_unit_test(test_smoothing),
    };
    return cmocka_run_group_tests(tests, make_inputs, NULL);
}
