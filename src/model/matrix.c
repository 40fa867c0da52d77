#include "model/matrix.h"

#include <cblas.h>
#include <omp.h>
#include <string.h>

#include "base/memory.h"

enum {
    TILE_TOKENS = 512,
    TILE_OUTPUTS = 768,
    NARROW_TILE_OUTPUTS = 160,
    TILE_GRAM = 384,
    TILES_PER_WAVE = 2
};

typedef struct {
    size_t first, count;
} Span;

/* Cuts `total` into nearly equal parts of at most `most`, in whole vectors. */
typedef struct {
    size_t total, size, parts;
} Cut;

static Cut cut_evenly(size_t total, size_t most) {
    size_t size = size_divide_up(size_divide_up(total, size_divide_up(total, most)), 16) * 16;
    return (Cut){total, size, size_divide_up(total, size)};
}

static Span cut_part(Cut cut, size_t part) {
    return (Span){part * cut.size, size_min(cut.size, cut.total - part * cut.size)};
}

typedef struct Product Product;
struct Product {
    void (*tile)(const Product *product, Span rows, Span columns);
    Cut rows, columns;
    bool lower_only;
    Linear linear;
    const float *x;
    size_t tokens;
    float *out;
};

static void run_tile(const Product *product, size_t index) {
    size_t row = index % product->rows.parts, column = index / product->rows.parts;
    if (product->lower_only)
        for (row = 0, column = index; column > row; column -= ++row)
            continue;
    product->tile(product, cut_part(product->rows, row), cut_part(product->columns, column));
}

static bool run_product(const Product *product, const Progress *progress, Error *error) {
    size_t parts = product->rows.parts;
    size_t tiles = product->lower_only ? parts * (parts + 1) / 2 : parts * product->columns.parts;
    size_t wave = TILES_PER_WAVE * (size_t)omp_get_max_threads();
    for (size_t first = 0; first < tiles; first += wave) {
        size_t end = size_min(first + wave, tiles);
#pragma omp parallel for schedule(dynamic)
        for (size_t index = first; index < end; index++)
            run_tile(product, index);
        if (!progress_poll(progress, error))
            return false;
    }
    return true;
}

static void forward_tile(const Product *product, Span tokens, Span outputs) {
    Linear linear = product->linear;
    float *y = product->out + tokens.first * linear.outputs + outputs.first;
    for (size_t t = 0; linear.bias && t < tokens.count; t++)
        memcpy(y + t * linear.outputs, linear.bias + outputs.first, outputs.count * sizeof *y);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, tokens.count, outputs.count, linear.inputs,
                1, product->x + tokens.first * linear.inputs, linear.inputs,
                linear.weight + outputs.first * linear.inputs, linear.inputs, linear.bias ? 1 : 0,
                y, linear.outputs);
}

bool linear_forward(Linear linear, const float *x, size_t tokens, float *y,
                    const Progress *progress, Error *error) {
    /* Few tokens make one row of tiles, which must still be enough for several threads. */
    size_t tile_outputs = tokens <= TILE_TOKENS / 4 ? NARROW_TILE_OUTPUTS : TILE_OUTPUTS;
    Product product = {.tile = forward_tile,
                       .rows = cut_evenly(tokens, TILE_TOKENS),
                       .columns = cut_evenly(linear.outputs, tile_outputs),
                       .linear = linear,
                       .x = x,
                       .out = y};
    return run_product(&product, progress, error);
}

static void backward_tile(const Product *product, Span tokens, Span inputs) {
    Linear linear = product->linear;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, tokens.count, inputs.count,
                linear.outputs, 1, product->x + tokens.first * linear.outputs, linear.outputs,
                linear.weight + inputs.first, linear.inputs, 1,
                product->out + tokens.first * linear.inputs + inputs.first, linear.inputs);
}

bool linear_backward(Linear linear, const float *dy, size_t tokens, float *dx,
                     const Progress *progress, Error *error) {
    Product product = {.tile = backward_tile,
                       .rows = cut_evenly(tokens, TILE_TOKENS),
                       .columns = cut_evenly(linear.inputs, TILE_OUTPUTS / 2),
                       .linear = linear,
                       .x = dy,
                       .out = dx};
    return run_product(&product, progress, error);
}

static void gram_tile(const Product *product, Span rows, Span columns) {
    size_t n = product->rows.total;
    float *out = product->out + rows.first * n + columns.first;
    const float *left = product->x + rows.first, *right = product->x + columns.first;
    if (rows.first == columns.first)
        cblas_ssyrk(CblasRowMajor, CblasLower, CblasTrans, rows.count, product->tokens, 1, left, n,
                    1, out, n);
    else
        cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, rows.count, columns.count,
                    product->tokens, 1, left, n, right, n, 1, out, n);
}

bool gram_add(float *gram, const float *x, size_t tokens, size_t columns, const Progress *progress,
              Error *error) {
    Cut cut = cut_evenly(columns, TILE_GRAM);
    Product product = {.tile = gram_tile,
                       .rows = cut,
                       .columns = cut,
                       .lower_only = true,
                       .x = x,
                       .tokens = tokens,
                       .out = gram};
    return run_product(&product, progress, error);
}

void gram_finish(float *gram, size_t columns, float scale) {
    enum { BAND = 16 };
#pragma omp parallel for schedule(dynamic)
    for (size_t band = 0; band < columns; band += BAND)
        for (size_t row = band; row < columns; row++)
            for (size_t column = band; column < size_min(band + BAND, row + 1); column++) {
                float value = gram[row * columns + column] * scale;
                gram[row * columns + column] = gram[column * columns + row] = value;
            }
}
