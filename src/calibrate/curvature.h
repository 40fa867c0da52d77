/* What `fisher` and `coupled` need, from g: the gradient at a layer's output on the calibration
 * tokens. `needs` is PTQ_NEEDS_ flags. All of these need model_has_curvature. */
#pragma once

#include "calibrate/calibration.h"

bool curvature_has(const Calibration *calibration, size_t layer, unsigned needs);

/* Long. One backward pass gathers it for this layer and all later ones; under a lean economy, for
 * this block alone, so ask for the last block first. */
bool curvature_prepare(const Calibration *calibration, size_t layer, unsigned needs,
                       const Progress *progress, Error *error);

/* In sequence, the part of `needs` that comes from the original model, whatever the scheme. */
unsigned curvature_needs_of_original(unsigned needs);

/* Maps one of the two, preparing it if need be: the lower triangle of Σ ‖g‖·x·xᵀ / Σ ‖g‖, or of
 * G = Σ g·gᵀ. They are zero, or not finite, where g is. */
bool curvature_get(Calibration *calibration, size_t layer, unsigned need, Blob *blob,
                   const Progress *progress, Error *error);
