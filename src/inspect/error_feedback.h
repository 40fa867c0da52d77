/* GPTQ's error feedback under a Hessian of low rank plus a diagonal, which needs no factor. */
#pragma once

#include "inspect/low_rank.h"

/* Turns errors[rows, columns] from what each rounding step misses its aim by into Ŵ − W, where
 * later columns have made up for the earlier ones. */
bool error_feedback_apply(const LowRankHessian *hessian, float *errors, size_t rows, Error *error);
