/* A whole model's quantization, a stage at a time. In sequence, each block is calibrated on the
 * quantized blocks before it; that calibration is cached under a key that includes their schemes.
 */
#pragma once

#include "eval/changes.h"

typedef struct {
    Calibration *plain;  /* on the original model; tables always use this */
    Calibration *blocks; /* `plain`, or `own` in sequence */
    Calibration own;
    PtqScheme *schemes; /* by layer */
} Quantizer;

/* Copies the schemes. */
Quantizer *quantizer_new(Calibration *plain, const PtqScheme *schemes, bool sequential,
                         Error *error);
void quantizer_free(Quantizer *quantizer);

/* stage_changes_make under the quantizer's own schemes. In sequence it also carries the calibration
 * text through the changed stage, which saves quantizing it again. */
bool quantizer_change_stage(Quantizer *quantizer, size_t stage, unsigned want,
                            StageChanges *changes, const Progress *progress, Error *error);
