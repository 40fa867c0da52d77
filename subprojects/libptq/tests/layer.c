#include "layer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char current_case[2 * PTQ_SCHEME_TEXT];

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) {
        fail_msg("out of memory");
        abort();
    }
    return memory;
}

static double bell(unsigned short seed[3]) {
    double sum = -2;
    for (int i = 0; i < 4; i++)
        sum += erand48(seed);
    return sum * sqrt(3);
}

static float *make_hessian(size_t n, size_t tokens, unsigned short seed[3]) {
    double *sums = allocate(n * n, sizeof *sums), *x = allocate(n, sizeof *x);
    for (size_t token = 0; token < tokens; token++) {
        double shared = bell(seed), drift = 0;
        for (size_t j = 0; j < n; j++) {
            drift = 0.7 * drift + bell(seed);
            x[j] = (drift + shared) * (0.3 + (double)(j * 7 % 11) / 4);
        }
        for (size_t i = 0; i < n; i++)
            for (size_t j = 0; j < n; j++)
                sums[i * n + j] += x[i] * x[j];
    }
    float *h = allocate(n * n, sizeof *h);
    for (size_t i = 0; i < n * n; i++)
        h[i] = (float)(sums[i] / (double)tokens);
    free(sums);
    free(x);
    return h;
}

Layer layer_new(size_t rows, size_t columns, size_t tokens, PtqScaleType scale_type) {
    unsigned short seed[3] = {(unsigned short)rows, (unsigned short)columns, 7};
    Layer layer = {rows, columns, scale_type, allocate(rows * columns, sizeof(float)), NULL};
    for (size_t i = 0; i < rows * columns; i++) {
        double weight = bell(seed) * 0.05;
        if (erand48(seed) < 0.02)
            weight *= 5;
        if (scale_type == PTQ_SCALE_BF16) {
            int exponent;
            double fraction = frexp(weight, &exponent);
            weight = ldexp(rint(fraction * 256), exponent - 8);
        }
        layer.w[i] = (float)weight;
    }
    if (tokens)
        layer.h = make_hessian(columns, tokens, seed);
    return layer;
}

void layer_free(Layer *layer) {
    free(layer->w);
    free(layer->h);
}

void layer_scale_input(Layer *layer, size_t column, float gain) {
    for (size_t j = 0; j < layer->columns; j++) {
        layer->h[column * layer->columns + j] *= gain;
        layer->h[j * layer->columns + column] *= gain;
    }
}

float *layer_lower(const Layer *layer) {
    float *lower = allocate(ptq_lower_count(layer->columns), sizeof *lower);
    ptq_lower_pack(layer->h, layer->columns, 1, lower);
    return lower;
}

PtqCoupling *layer_coupling(const Layer *layer) {
    float *g = layer_lower(layer);
    PtqCoupling *coupling;
    assert_int_equal(ptq_coupling_new(&coupling, g, layer->columns, (PtqCancel){0}), PTQ_OK);
    free(g);
    return coupling;
}

PtqScheme scheme_of(const char *text) {
    PtqScheme scheme;
    char reason[256];
    if (!ptq_scheme_parse(&scheme, text, reason, sizeof reason))
        fail_msg("%s: %s", text, reason);
    return scheme;
}

PtqStatus layer_quantize(const Layer *layer, const char *scheme, PtqResult *result) {
    describe_case(layer, scheme);
    *result = (PtqResult){0};
    PtqScheme parsed = scheme_of(scheme);
    PtqWeights *weights;
    PtqHessian *hessian = NULL;
    PtqStatus status =
        ptq_weights_new(&weights, layer->w, layer->rows, layer->columns, layer->scale_type);
    if (status == PTQ_OK && layer->h)
        status = ptq_hessian_new(&hessian, layer->h, layer->columns);
    if (status == PTQ_OK)
        status = ptq_quantize(weights, hessian, &parsed, PTQ_WANT_CODES | PTQ_WANT_VALUES,
                              (PtqCancel){0}, result);
    ptq_hessian_free(hessian);
    ptq_weights_free(weights);
    return status;
}

bool is_emulated(void) {
    return getenv("PTQ_TEST_EMULATED") != NULL;
}

bool use_kernel(size_t index) {
#ifdef __aarch64__
    static const char *const names[] = {"portable", "neon"};
#else
    static const char *const names[] = {"portable", "avx2", "avx512"};
#endif
    if (is_emulated())
        return index == 0;
    if (index < COUNT(names)) {
        setenv("PTQLENS_KERNEL", names[index], 1);
        if (strcmp(ptq_kernel_name(), names[index]) == 0)
            return true;
    }
    assert_int_not_equal(index, 0);
    unsetenv("PTQLENS_KERNEL");
    return false;
}

void describe_case(const Layer *layer, const char *scheme) {
    snprintf(current_case, sizeof current_case, "%s on %zu x %zu, %s kernel", scheme, layer->rows,
             layer->columns, ptq_kernel_name());
}

void check_near(double actual, double expected, double tolerance, const char *what,
                const char *file, int line) {
    if (!(fabs(actual - expected) <= tolerance))
        fail_msg("%s:%d: %s is %.9g, not %.9g (%s)", file, line, what, actual, expected,
                 current_case);
}
