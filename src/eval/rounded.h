/* Rounded layers in the cache, so that a plan that is checked, measured and then written is rounded
 * once. A name covers all that the rounding depends on beside its calibration. */
#pragma once

#include "eval/prepared_layer.h"

/* Whether the economy keeps this layer's rounding under that scheme. */
bool rounded_is_kept(const Calibration *calibration, size_t layer, const PtqScheme *scheme);

/* The layer has been told its fused layers' peak, if the scheme needs that. */
EntryName rounded_name(const PreparedLayer *prepared, const PtqScheme *scheme);

/* `result` stays empty unless *is_found. `want` is PTQ_WANT_ flags. */
bool rounded_recall(const PreparedLayer *prepared, const PtqScheme *scheme, EntryName name,
                    unsigned want, PtqResult *result, bool *is_found, Error *error);
/* `result` has codes. */
bool rounded_keep(const PreparedLayer *prepared, const PtqScheme *scheme, EntryName name,
                  const PtqResult *result, Error *error);

/* Removes the stage's, but for spared[count]. */
bool rounded_keep_only(const Calibration *calibration, size_t stage, const EntryName *spared,
                       size_t count, Error *error);
