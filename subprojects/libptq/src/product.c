/* A few panels of the right operand stay in the second-level cache while the rows of the left one
 * pass by. Each entry is summed in the order of its depth. */
#include "ptq/product.h"

#include <cblas.h>
#include <string.h>

#include "kernels/kernel.h"
#include "support.h"

enum {
    PANEL_COLUMNS = 3 * PTQ_MAX_LANES, /* packed at a time, at a kernel's full depth */
    STRIP_ROWS = 8 * PTQ_TILE,         /* of a transposed left operand, copied at a time */
};

static _Thread_local _Alignas(64) float panels[PTQ_MOST_PRODUCT_DEPTH * PANEL_COLUMNS],
    strip[PTQ_MOST_PRODUCT_DEPTH * STRIP_ROWS];

typedef struct {
    size_t first, count;
} Span;

static void pack_panels(const PtqKernel *kernel, PtqOperand right, Span depth, Span columns) {
    size_t lanes = kernel->lanes;
    for (size_t at = 0; at < columns.count; at += lanes) {
        size_t first = columns.first + at, used = ptq_min(lanes, columns.count - at);
        float *panel = panels + at * depth.count;
        if (used < lanes)
            memset(panel, 0, depth.count * lanes * sizeof *panel);
        if (right.transposed)
            kernel->transpose_rows(right.values + first * right.stride + depth.first, right.stride,
                                   used, depth.count, panel);
        else
            kernel->copy_rows(right.values + depth.first * right.stride + first, right.stride,
                              depth.count, used, panel, lanes);
    }
}

/* Fills the strip tile by tile, each [depth, PTQ_TILE], from a transposed operand. */
static void pack_strip(PtqOperand left, Span rows, Span depth) {
    enum { AHEAD = 12, LINE = 16 }; /* rows to prefetch; floats in a cache line */
    size_t whole = rows.count - rows.count % PTQ_TILE;
    for (size_t k = 0; k < depth.count; k++) {
        const float *source = left.values + (depth.first + k) * left.stride + rows.first;
        for (size_t r = 0; k + AHEAD < depth.count && r < rows.count; r += LINE)
            __builtin_prefetch(source + AHEAD * left.stride + r);
        for (size_t r = 0; r < whole; r += PTQ_TILE)
            memcpy(strip + r * depth.count + k * PTQ_TILE, source + r, sizeof(float[PTQ_TILE]));
        for (size_t r = whole; r < rows.count; r++)
            strip[whole * depth.count + k * PTQ_TILE + r - whole] = source[r];
    }
}

static void multiply_strip(const PtqKernel *kernel, const PtqProduct *product, Span rows,
                           Span depth, Span columns) {
    PtqOperand left = product->left;
    PtqProductTile tile = {.row_stride = left.transposed ? 1 : left.stride,
                           .depth_stride = left.transposed ? PTQ_TILE : 1,
                           .depth = depth.count,
                           .out_stride = product->out_stride,
                           .adds = product->adds || depth.first > 0};
    if (left.transposed)
        pack_strip(left, rows, depth);
    for (size_t r = 0; r < rows.count; r += PTQ_TILE) {
        size_t row = rows.first + r;
        tile.rows = ptq_min(PTQ_TILE, rows.count - r);
        tile.left = left.transposed ? strip + r * depth.count
                                    : left.values + row * left.stride + depth.first;
        for (size_t at = 0; at < columns.count; at += kernel->lanes) {
            if (product->lower_only && columns.first + at >= row + tile.rows)
                break;
            tile.columns = ptq_min(kernel->lanes, columns.count - at);
            tile.panel = panels + at * depth.count;
            tile.out = product->out + row * product->out_stride + columns.first + at;
            kernel->multiply_tile(&tile);
        }
    }
}

static void multiply_with_blas(const PtqProduct *p) {
    cblas_sgemm(CblasRowMajor, p->left.transposed ? CblasTrans : CblasNoTrans,
                p->right.transposed ? CblasTrans : CblasNoTrans, (int)p->rows, (int)p->columns,
                (int)p->depth, 1, p->left.values, (int)p->left.stride, p->right.values,
                (int)p->right.stride, p->adds ? 1 : 0, p->out, (int)p->out_stride);
}

void ptq_product(const PtqProduct *product) {
    const PtqKernel *kernel = ptq_kernel();
    if (ptq_product_uses_blas(product)) {
        multiply_with_blas(product);
        return;
    }
    size_t step = ptq_pieces(product->depth, ptq_pieces(product->depth, kernel->product_depth));
    size_t width = kernel->product_depth * PANEL_COLUMNS / step / PTQ_MAX_LANES * PTQ_MAX_LANES;
    for (size_t column = 0; column < product->columns; column += width) {
        Span columns = {column, ptq_min(width, product->columns - column)};
        for (size_t k = 0; k < product->depth; k += step) {
            Span depth = {k, ptq_min(step, product->depth - k)};
            pack_panels(kernel, product->right, depth, columns);
            for (size_t row = 0; row < product->rows; row += STRIP_ROWS)
                multiply_strip(kernel, product,
                               (Span){row, ptq_min(STRIP_ROWS, product->rows - row)}, depth,
                               columns);
        }
    }
}

bool ptq_product_uses_blas(const PtqProduct *product) {
    const PtqKernel *kernel = ptq_kernel();
    return !kernel->multiply_tile ||
           (!product->left.transposed && product->rows > kernel->product_rows);
}
