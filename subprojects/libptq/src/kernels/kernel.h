/* The loops that are built once for each instruction set.
 *
 * They work on panels: `lanes` rows of W stored as [columns, lanes], so that one vector holds one
 * column of many rows and no operation crosses lanes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/product_kernel.h"
#include "kernels/token_kernel.h"
#include "ptq/quantize.h"

enum {
    PTQ_MAX_LANES = 64, /* a multiple of every kernel's lanes */
    PTQ_TILE = 6,       /* columns whose sums stay in registers */
};

/* What turns a range into a grid. */
typedef struct {
    float top_code; /* 2^bits − 1 */
    bool symmetric;
    PtqScaleType scale_type;
    const PtqFloatType *element; /* of a float format, whose zeros are 0; else NULL */
    float global_scale;          /* under PTQ_SCALE_E4M3 */
} PtqGridRule;

/* One range for each lane, and the grid that spans it. */
typedef struct {
    float low[PTQ_MAX_LANES], high[PTQ_MAX_LANES];
    float scale[PTQ_MAX_LANES], zero[PTQ_MAX_LANES];
} PtqLaneGrids;

/* How many values lie beyond a float grid's ends, and how many round to 0 without being 0. */
typedef struct {
    int32_t clipped[PTQ_MAX_LANES], flushed[PTQ_MAX_LANES];
} PtqLaneLosses;

/* The levels of a block format, where ŵ = offset + scale · level. */
typedef struct {
    float first;        /* of code 0 */
    float least, most;  /* that rounding may choose */
    const float *table; /* [count], rising; NULL for whole numbers */
    unsigned count;
    bool has_offset, has_free_offset; /* one that is not free is never above 0 */
} PtqLevels;

/* Such a grid for each lane, and its Σ importance·(w − ŵ)². */
typedef struct {
    float scale[PTQ_MAX_LANES], offset[PTQ_MAX_LANES], error[PTQ_MAX_LANES];
} PtqLaneLines;

/* Sums over the columns swept so far, with e = w − ŵ. */
typedef struct {
    double weight[PTQ_MAX_LANES];   /* e² */
    double diagonal[PTQ_MAX_LANES]; /* H_jj·e² */
    double loss[PTQ_MAX_LANES];     /* e·H·eᵀ, damped if the triangle is a factor */
} PtqLaneSums;

/* One panel on its way through a sweep. Step j handles column order[j]. */
typedef struct {
    const float *weights; /* [columns, lanes] */
    const float *grids;   /* [groups, 2, lanes]: scales, then zeros; NULL makes every ŵ zero */
    float *errors;        /* [steps, lanes]: w − ŵ */
    uint8_t *codes;       /* [columns, lanes], or NULL */
    PtqLaneSums sums;
} PtqPanel;

/* What the panels of a sweep have in common. */
typedef struct {
    size_t columns;
    const uint32_t *order;  /* [steps]; NULL for the natural order */
    const uint32_t *groups; /* [columns]: the grid of each */
    const float *diagonal;  /* [columns]: H_jj; NULL without H */
    const float *pivots;    /* [steps]: D_j; NULL unless errors feed back into the rounding */
    float top_code;
    const PtqLevels *levels; /* of a block format, whose grids have offsets for zeros; or NULL */
    PtqFloatType element;    /* of a float format; else it has no bits */
} PtqSteps;

/* Consecutive steps within one tile. */
typedef struct {
    size_t first, count;
    const float *carried; /* [count, lanes]: what the steps before `first` pass to them */
    const float *corner;  /* their coefficients among themselves, in rows of PTQ_TILE */
} PtqRun;

typedef struct {
    const char *name;
    size_t lanes;

    /* sums[PTQ_TILE, lanes] += coefficients[depth, PTQ_TILE]ᵀ · errors[depth, lanes] */
    void (*accumulate)(float *sums, const float *errors, const float *coefficients, size_t depth);

    /* Rounds the tile that starts at step `first`. `carried`, [PTQ_TILE, lanes], holds what earlier
     * tiles pass to it and `corner`, [PTQ_TILE, PTQ_TILE], its own coefficients; without H neither
     * is read. */
    void (*round_tile)(const PtqSteps *steps, PtqPanel *panel, size_t first, const float *carried,
                       const float *corner);

    /* Sweeps a run under a factor without rounding. Leaves errors that the real sweep will replace,
     * and scores[count, lanes]: each updated weight times √D_j, or 0 if its channel never fires. */
    void (*dry_sweep_run)(const PtqSteps *steps, PtqPanel *panel, PtqRun run, float *scores);

    /* Like round_tile, but ŵ is 0 where kept[count, lanes] is; without grids the others are not
     * rounded. */
    void (*prune_run)(const PtqSteps *steps, PtqPanel *panel, PtqRun run, const float *kept);

    /* In the rest `values` is [count, lanes]. */

    /* kept[count, lanes] = 0 for the `dropped` least magnitudes, the earlier of equals first;
     * else 1. */
    void (*drop_least)(const float *values, size_t count, size_t dropped, float *kept);

    /* Sets the least range that holds 0 and every value. */
    void (*find_range)(const float *values, size_t count, PtqLaneGrids *grids);

    /* Sets the grids for the ranges. A scale that its type cannot hold becomes infinite. */
    void (*fit_grids)(const PtqGridRule *rule, PtqLaneGrids *grids);

    /* errors[lanes] = Σ importance·(w − ŵ)² under round-to-nearest; `importance` may be NULL. */
    void (*grid_errors)(const float *values, size_t count, const float *importance, float top_code,
                        const PtqLaneGrids *grids, double *errors);

    /* The same for a float format with scales[lanes]. */
    void (*float_errors)(const float *values, size_t count, const float *importance,
                         const PtqFloatType *type, const float *scales, double *errors);
    void (*count_float_losses)(const float *values, size_t count, const PtqFloatType *type,
                               const float *scales, PtqLaneLosses *losses);

    /* Sets the errors of a block format's grids under round-to-nearest. */
    void (*line_errors)(const float *values, size_t count, const float *importance,
                        const PtqLevels *levels, PtqLaneLines *lines);

    /* Fits scale and offset to the codes that `trial` gives, by weighted least squares. The fit
     * replaces `best` in each lane where its error is less. */
    void (*refit_lines)(const float *values, size_t count, const float *importance,
                        const PtqLevels *levels, const PtqLaneLines *trial, PtqLaneLines *best);

    /* The magnitudes of rank `rank` and `rank` + 1, from 0 upwards; the largest serves as both. */
    void (*select_magnitudes)(const float *values, size_t count, size_t rank, float *at,
                              float *next);

    /* outside[lanes] = how many values lie outside the range. */
    void (*count_outside)(const float *values, size_t count, const PtqLaneGrids *grids,
                          int32_t *outside);

    PtqTokenKernel token;

    /* The rest are 0 where all products go to BLAS. */

    size_t product_depth; /* at which its panels fit the second-level cache of such CPUs */
    size_t product_rows;  /* beyond which BLAS is as fast, unless the left operand is transposed */
    void (*multiply_tile)(const PtqProductTile *tile);
    void (*copy_rows)(const float *source, size_t stride, size_t rows, size_t columns, float *out,
                      size_t out_stride);

    /* panel[columns, lanes] = the transpose of at most `lanes` rows. */
    void (*transpose_rows)(const float *source, size_t stride, size_t rows, size_t columns,
                           float *panel);
} PtqKernel;

extern const PtqKernel ptq_kernel_portable, ptq_kernel_avx2, ptq_kernel_avx512,
    ptq_kernel_avx512narrow, ptq_kernel_neon;

/* The kernel that ptq_kernel_name names. */
const PtqKernel *ptq_kernel(void);
