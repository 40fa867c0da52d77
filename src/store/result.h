/* One scheme's figures on one layer, as they are recorded. NaN stands for "not computed". */
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "format/safetensors.h"
#include "ptq/scheme.h"

typedef struct {
    int64_t id, run;
    char layer[TENSOR_MAX_NAME + 1];
    char scheme[PTQ_SCHEME_TEXT];
    double bits_per_weight, bytes;
    double weight_error, output_error;
    /* With activation words: the parts of output_error that the weights alone would cause, and
     * that the activations add. */
    double from_weights, from_activations;
    char arithmetic[16];            /* with activation words: "integer" or "simulated" */
    double headroom_bits;           /* of the INT32 accumulator; negative after an overflow */
    char fold[TENSOR_MAX_NAME + 1]; /* with smoothing: the module that takes it, or "none" */
    char diagnosis[256];
    double predicted_kl, measured_kl;
    double kurtosis;      /* of the weights */
    double outlier_ratio; /* of the input; without one, of the weights */
    double expert_tokens; /* of an expert: the calibration tokens that are routed to it */
    size_t
        sampled_rows; /* if not 0, the predicted KL is from so many rows, and there are no errors */
    double damping;
    double factor_seconds, solve_seconds;
} Result;

/* A result with nothing computed. */
Result result_empty(void);

/* A relative squared error as a signal-to-noise ratio in dB. */
double result_sqnr(double relative_error);

/* Whether its scheme is only scored by a nearby grid, so that its errors and KLs are estimates. */
bool result_is_estimate(const Result *result);

/* Whether the measured KL is more than three times the predicted, or less than a third. */
bool result_is_mispredicted(const Result *result);

/* As `--json` prints it; the caller drops it. */
Json *result_json(const Result *result);

/* As a row of the results table, without its ids, and back with them. */
Json *result_to_row(const Result *result);
Result result_from_row(const Json *row);
