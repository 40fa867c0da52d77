/* A layer's damped Hessian as a few strong directions and a diagonal. GPTQ gains most along those
 * directions, and a few hundred tokens show them. */
#pragma once

#include <math.h>
#include <stddef.h>

#include "base/progress.h"
#include "ptq/scheme.h"

enum { LOW_RANK_LIMIT = 32 };

typedef struct {
    float share; /* of the text, that this token stands for */
    bool is_first;
} TokenShare;

typedef struct {
    const float *x; /* [count, columns] */
    const TokenShare *shares;
    size_t count, columns;
    const double *diagonal, *later; /* [columns]: Σ share·x², and that without first tokens */
} InputTokens;

/* H = V·Vᵀ + diag(floors), in units of its mean diagonal. */
typedef struct {
    size_t columns, rank; /* the latter at most LOW_RANK_LIMIT */
    float *directions;    /* V: [columns, rank] */
    float *floors;        /* [columns], positive */
    size_t *order;        /* the columns, as GPTQ rounds them */
} LowRankHessian;

/* With the scheme's damping, shrinkage and order. The caller frees it even after a failure. */
bool low_rank_fit(LowRankHessian *hessian, const InputTokens *input, const PtqScheme *scheme,
                  const Progress *progress, Error *error);
void low_rank_free(LowRankHessian *hessian);

/* Spread evenly over (0, 1), in no order that a model's rows or a text's tokens have. */
static inline double even_draw(size_t index) {
    return fmod(0.6180339887498949 * (double)(index + 1), 1);
}
