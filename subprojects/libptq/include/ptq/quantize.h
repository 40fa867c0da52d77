/* Round-to-nearest, GPTQ and pruning. W is [rows, columns], row-major; H = XᵀX / tokens; Δ = Ŵ − W.
 * The objects here remember work between calls, so each serves one caller at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "ptq/floats.h"
#include "ptq/lower.h"
#include "ptq/runtime.h"
#include "ptq/scheme.h"

/* H with its factors, which are kept for every layer and scheme that uses it. */
typedef struct PtqHessian PtqHessian;

/* Borrows `h`, [columns, columns] with both triangles filled. */
PtqStatus ptq_hessian_new(PtqHessian **hessian, const float *h, size_t columns);
/* The same from its lower triangle alone. */
PtqStatus ptq_hessian_of_lower(PtqHessian **hessian, const float *lower, size_t columns);
/* Copies diagonal[columns], which is enough for scale searches, but not to factor or to measure. */
PtqStatus ptq_hessian_of_diagonal(PtqHessian **hessian, const float *diagonal, size_t columns);
void ptq_hessian_free(PtqHessian *hessian);

/* W with whatever makes the next scheme on it faster. */
typedef struct PtqWeights PtqWeights;

/* Borrows `values`. */
PtqStatus ptq_weights_new(PtqWeights **weights, const float *values, size_t rows, size_t columns,
                          PtqScaleType scale_type);
void ptq_weights_free(PtqWeights *weights);

/* The largest magnitude of all the layers that a runtime fuses with this one. A scheme that
 * ptq_scheme_shares_peak takes its tensor's scale from that, unclipped, so that they all agree. */
void ptq_weights_share_peak(PtqWeights *weights, float peak);

/* ‖W‖² */
double ptq_weights_energy(const PtqWeights *weights);

/* Fills energy[rows] with (W·H·Wᵀ)_rr, each output's mean square. */
PtqStatus ptq_output_energy(PtqWeights *weights, PtqHessian *hessian, PtqCancel cancel,
                            double *energy);

/* The factor of G = Σ g·gᵀ, with which later rows make up for the errors of earlier ones. */
typedef struct PtqCoupling PtqCoupling;

/* Reads G as in lower.h, and keeps a factor of [rows, rows]. A G of zeros is PTQ_HESSIAN_ZERO. */
PtqStatus ptq_coupling_new(PtqCoupling **coupling, const float *g, size_t rows, PtqCancel cancel);
void ptq_coupling_free(PtqCoupling *coupling);

/* A layer, with all that may steer its rounding. Where `fisher` or `coupling` is NULL, a scheme
 * goes without that word. */
typedef struct {
    PtqWeights *weights;
    PtqHessian *hessian; /* measures the errors; may be NULL unless ptq_scheme_needs_hessian */
    PtqHessian *fisher;
    const PtqCoupling *coupling;
    const float *row_divisors; /* [rows] by which W was divided since G was gathered; or NULL */
    /* Optional: told between coupled batches, on the calling thread. False cancels. */
    bool (*report)(void *context, double share);
    void *context;
} PtqProblem;

/* What to produce beside the error figures. */
enum { PTQ_WANT_VALUES = 1, PTQ_WANT_CODES = 2, PTQ_SKIP_OUTPUT_ERROR = 4 };

/* Owns its arrays. */
typedef struct {
    /* [scale_rows, scale_columns]: [1, 1] for tensor, [rows, 1], [1, columns] or [rows, groups].
     * ŵ = scale · (code − zero) or, in a block format, offset + scale · level. NULL where weights
     * are not rounded. In a float format ŵ = scale · value, and the zeros are 0; under b128 each
     * row repeats its blocks' scales. */
    float *scales, *offsets;
    uint8_t *zeros;
    size_t scale_rows, scale_columns;
    float global_scale; /* NVFP4's G, by which `scales` are divided already; else 0 */
    uint8_t *codes;     /* on request: [rows, columns], or each row's blocks as GGUF stores them */
    float *values;      /* Ŵ on request */

    double *row_weight_error; /* [rows]: ‖Δ_r‖² */
    double *row_output_error; /* [rows]: (Δ·H·Δᵀ)_rr, undamped; NULL without H, or if skipped */
    double weight_energy;     /* ‖W‖² */

    float low, high;                 /* the ends of the widest grids */
    float typical_low, typical_high; /* the mean ends over all scales */
    double clipped; /* share of W outside its scale's clipped range; 0 under none */
    double flushed; /* in a float format, the share that its scales turn to 0. There `clipped` is
                       the share beyond the largest value. */
    double damping; /* the share that GPTQ used; NaN for other methods */
    double factor_seconds; /* 0 when a kept factor served */
} PtqResult;

/* Results do not depend on the threads or on which calls came before. On failure `result` holds
 * nothing. */
PtqStatus ptq_solve(const PtqProblem *problem, const PtqScheme *scheme, unsigned want,
                    PtqCancel cancel, PtqResult *result);
/* The same for a problem of W and H alone. */
PtqStatus ptq_quantize(PtqWeights *weights, PtqHessian *hessian, const PtqScheme *scheme,
                       unsigned want, PtqCancel cancel, PtqResult *result);
void ptq_result_free(PtqResult *result);
