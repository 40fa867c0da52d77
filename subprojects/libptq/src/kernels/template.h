/* Defines the table KERNEL. The including file gives its KERNEL_NAME, the floats in a vector
 * (WIDTH), the vectors in a panel's column (VECTORS), and MULTIPLY_ADD, MINIMUM and MAXIMUM. The
 * last two return their second operand when the first is NaN. It defines PRODUCT_DEPTH and
 * PRODUCT_ROWS if it can outrun BLAS, and LOOK_UP_16 if a vector can serve as a table of 16 floats.
 */
#pragma once

#include "kernels/grid_loops.h"
#include "kernels/prune_loops.h"
#include "kernels/sweep_loops.h"
#include "kernels/token_loops.h"
#ifdef PRODUCT_DEPTH
#include "kernels/product_loops.h"
#endif

const PtqKernel KERNEL = {
    .name = KERNEL_NAME,
    .lanes = LANES,
    .accumulate = accumulate,
    .round_tile = round_tile,
    .dry_sweep_run = dry_sweep_run,
    .prune_run = prune_run,
    .drop_least = drop_least,
    .find_range = find_range,
    .fit_grids = fit_grids,
    .grid_errors = grid_errors,
    .float_errors = float_errors,
    .count_float_losses = count_float_losses,
    .line_errors = line_errors,
    .refit_lines = refit_lines,
    .select_magnitudes = select_magnitudes,
    .count_outside = count_outside,
    .token = {token_range, token_widen, token_outside, token_bin, token_round, token_round_floats},
#ifdef PRODUCT_DEPTH
    .product_depth = PRODUCT_DEPTH,
    .product_rows = PRODUCT_ROWS,
    .multiply_tile = multiply_tile,
    .copy_rows = copy_rows,
    .transpose_rows = transpose_rows,
#endif
};
