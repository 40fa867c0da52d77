/* Quantized input activations, and smoothing. X is [tokens, columns], row-major and finite. */
#pragma once

#include "ptq/quantize.h"

/* Owns its arrays. x̂ = scale · (code − zero). */
typedef struct {
    int bits;
    PtqActivationScale kind;
    bool symmetric;
    size_t columns;
    float *scales; /* [1] or [columns]; NULL for PTQ_ASCALE_TOKEN, whose grids come from each row */
    uint8_t *zeros;
    float low, high;                 /* the ends of the widest grids on the calibration data */
    float typical_low, typical_high; /* the mean ends over channels or tokens */
    double clipped;                  /* share of that data outside its clipped range */
} PtqActivationGrid;

/* Calibrates on x / divisors, column by column; `divisors` may be NULL. Static scales are rounded
 * to `scale_type`. Under aclip=none, two rows that hold each column's least and greatest value give
 * the same grid as the whole of X. */
PtqStatus ptq_activation_grid(PtqActivationGrid *grid, const PtqScheme *scheme, const float *x,
                              size_t tokens, size_t columns, const float *divisors,
                              PtqScaleType scale_type, PtqCancel cancel);
void ptq_activation_grid_free(PtqActivationGrid *grid);

/* out = x / divisors, rounded to the grid. `out` may be `x`. */
void ptq_activation_round(const PtqActivationGrid *grid, const float *x, size_t tokens,
                          const float *divisors, float *out);

/* divisors[j] = input_peaks[j]^α / weight_peaks[j]^(1 − α); 1 where either peak is 0. */
void ptq_smoothing(const float *input_peaks, const float *weight_peaks, size_t columns,
                   double alpha, float *divisors);
