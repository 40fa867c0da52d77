/* GFLOP/s of a block's products on one thread, by CPU time, beside one call of BLAS's sgemm. */
#include <cblas.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "base/memory.h"
#include "forward/attention.h"
#include "forward/matmul.h"
#include "ptq/runtime.h"

enum { WINDOWS = 2, LENGTH = 512, TOKENS = WINDOWS * LENGTH, HEAD_WIDTH = 64, TRIES = 4 };

typedef enum { SGEMM, FORWARD, BACKWARD, GRAM, ATTENTION, JOBS } Job;

static const struct {
    size_t outputs, inputs;
} shapes[] = {{576, 576},  {1536, 576},  {576, 1536}, {2560, 960},
              {960, 2560}, {8192, 2048}, {2048, 8192}};

typedef struct {
    Linear linear;
    float *x, *y, *dx, *gram;
} Operands;

/* A Gram matrix and causal attention count for half of their squares. */
static double operations(Job job, Linear linear) {
    double outputs = job == GRAM        ? (double)linear.inputs / 2
                     : job == ATTENTION ? LENGTH
                                        : (double)linear.outputs;
    return 2.0 * TOKENS * (double)linear.inputs * outputs;
}

static bool run(Job job, const Operands *o, Error *error) {
    int outputs = (int)o->linear.outputs, inputs = (int)o->linear.inputs;
    Heads heads = {.heads = o->linear.inputs / HEAD_WIDTH, .width = HEAD_WIDTH};
    heads.kv_heads = heads.heads;
    Attention attention = {heads, 0.125F, 0, 0, WINDOWS, LENGTH, o->x, o->x, o->x};
    switch (job) {
    case SGEMM:
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, TOKENS, outputs, inputs, 1, o->x,
                    inputs, o->linear.weight, inputs, 0, o->y, outputs);
        return true;
    case FORWARD:
        return linear_forward(o->linear, o->x, TOKENS, o->y, NULL, error);
    case BACKWARD:
        return linear_backward(o->linear, o->y, TOKENS, o->dx, NULL, error);
    case GRAM:
        return gram_add(o->gram, o->x, TOKENS, o->linear.inputs, PRECISION_F32, NULL, error);
    default:
        return attention_forward(&attention, o->dx, error);
    }
}

static float *new_wave(size_t rows, size_t columns, Error *error) {
    float *values = memory_floats(rows, columns, error);
    for (size_t i = 0; values && i < rows * columns; i++)
        values[i] = (float)(i * i % 251) / 125 - 1;
    return values;
}

static bool time_shape(size_t outputs, size_t inputs, Error *error) {
    AUTO_FREE float *weight = new_wave(outputs, inputs, error);
    AUTO_FREE float *x = new_wave(TOKENS, inputs, error);
    AUTO_FREE float *y = new_wave(TOKENS, outputs, error);
    AUTO_FREE float *dx = new_wave(TOKENS, inputs, error);
    AUTO_FREE float *gram = new_wave(inputs, inputs, error);
    if (!weight || !x || !y || !dx || !gram)
        return false;
    Operands operands = {{weight, NULL, outputs, inputs}, x, y, dx, gram};
    printf("| %zu x %zu |", outputs, inputs);
    for (Job job = 0; job < JOBS; job++) {
        double seconds = INFINITY;
        for (int attempt = 0; attempt < TRIES; attempt++) {
            clock_t start = clock();
            if (!run(job, &operands, error))
                return false;
            seconds = fmin(seconds, (double)(clock() - start) / CLOCKS_PER_SEC);
        }
        printf(" %.0f |", operations(job, operands.linear) / seconds / 1e9);
    }
    putchar('\n');
    return true;
}

int main(void) {
    Error error;
    if (!ptq_set_threads(1))
        return 1;
    printf("| %s | sgemm | Forward | Backward | Gram | Attention |\n|---|--:|--:|--:|--:|--:|\n",
           ptq_kernel_name());
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (!time_shape(shapes[i].outputs, shapes[i].inputs, &error)) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
    return 0;
}
