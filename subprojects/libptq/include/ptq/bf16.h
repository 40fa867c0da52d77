/* Matmuls of operands rounded to BF16, with sums in F32. An operand is rounded and laid out once,
 * and then serves any number of products. All work is on the calling thread, for callers that share
 * pieces among threads themselves. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct PtqBf16Kernel PtqBf16Kernel;

/* The best that the CPU offers beside the avx512 kernel, or NULL. $PTQLENS_BF16_KERNEL may name
 * another that it can run, or "none". The portable one is used only when it is named. */
const PtqBf16Kernel *ptq_bf16_kernel(void);

/* "amx", "avx512bf16" or "portable"; "none" for NULL. */
const char *ptq_bf16_kernel_name(const PtqBf16Kernel *kernel);

/* Whether to take that kernel rather than F32 where either would do: it has the higher peak rate on
 * this kind of CPU, or the environment names it. Nothing is timed. */
bool ptq_bf16_is_preferred(void);

/* Whether it gets some small products of whole numbers exactly right. */
bool ptq_bf16_passes_trial(const PtqBf16Kernel *kernel);

/* If not, no bit depends on how a product is cut. */
bool ptq_bf16_may_use_blas(const PtqBf16Kernel *kernel);

/* Pieces of operands and of products begin at multiples of this. */
enum { PTQ_BF16_BLOCK = 32 };

/* Of left[rows, depth] · right[depth, columns]. */
typedef enum { PTQ_LEFT, PTQ_RIGHT } PtqSide;

typedef struct {
    PtqSide side;
    bool transposed;      /* what is stored is the operand's transpose */
    size_t rows, columns; /* as stored; neither is 0 */
} PtqBf16Shape;

/* Starts as {0}. */
typedef struct {
    const PtqBf16Kernel *kernel;
    PtqBf16Shape shape;
    size_t span, depth; /* the former is a left operand's rows, and a right one's columns */
    uint32_t *words;
    void *memory;
    size_t capacity;
} PtqBf16Operand;

/* Makes room, keeping the operand's memory if that is enough. False when memory runs out. */
bool ptq_bf16_reshape(PtqBf16Operand *operand, const PtqBf16Kernel *kernel, PtqBf16Shape shape);
void ptq_bf16_release(PtqBf16Operand *operand);

/* A piece of a matrix. It ends at a multiple of PTQ_BF16_BLOCK, or where the matrix does. */
typedef struct {
    size_t row, rows, column, columns;
} PtqPiece;

/* Rounds a piece of the stored matrix, whose first entry is at `values`, to the nearest BF16, ties
 * to even. Subnormals become 0, as the instructions would take them. */
void ptq_bf16_fill(const PtqBf16Operand *operand, PtqPiece piece, const float *values,
                   size_t stride);

/* The operands have one kernel and one depth. */
typedef struct {
    const PtqBf16Operand *left, *right;
    float *out; /* the whole product's first entry */
    size_t out_stride;
    bool adds;       /* to what `out` holds */
    bool lower_only; /* entries above the diagonal are left unspecified */
} PtqBf16Product;

/* Computes one piece. False when memory runs out. Call it inside a parallel region, which is what
 * keeps BLAS on one thread. */
bool ptq_bf16_product(const PtqBf16Product *product, PtqPiece piece);
