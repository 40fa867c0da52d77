/* The vector by which `smooth` or `awq` divides an input. */
#pragma once

#include "calibrate/calibration.h"
#include "eval/prepared_layer.h"

/* Whether the scheme divides this layer's input. `awq` does so only where that folds. */
bool smoothing_applies(const Model *model, size_t layer, const PtqScheme *scheme);

/* [columns], the same for every layer that shares this one's input; the caller frees it. Channels
 * that fold into one row of a projection, as grouped-query heads do, get one value. */
float *smoothing_divisors(Calibration *calibration, size_t layer, const PtqScheme *scheme,
                          const Progress *progress, Error *error);

/* A calibrated layer as the scheme rounds it: itself, or else *rescaled, which the caller keeps
 * with the scheme that it was made for, and which is replaced if this one rescales otherwise. */
PreparedLayer *smoothing_rescale(PreparedLayer *original, const PtqScheme *scheme,
                                 PreparedLayer **rescaled, PtqScheme *rescaling,
                                 const Progress *progress, Error *error);
