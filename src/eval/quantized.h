/* Quantized layers that stand in for the originals in a forward pass. */
#pragma once

#include "eval/subject.h"

typedef struct {
    Substitute substitute; /* first, so that one pointer serves as both */
    PtqResult result;
    float *bias;
    size_t rows, columns;
} QuantizedLayer;

/* Calibrates the layer only if the scheme needs that. */
QuantizedLayer *quantized_layer_new(Calibration *calibration, size_t layer, const PtqScheme *scheme,
                                    const Progress *progress, Error *error);
void quantized_layer_free(QuantizedLayer *layer);

typedef struct {
    Stage *stage;
    QuantizedLayer *layers[PROGRAM_MAX_STEPS];
} QuantizedStage;

/* `schemes` has one for each layer of the model. Close it even after a failure. */
bool quantized_stage_open(QuantizedStage *quantized, Calibration *calibration, size_t stage,
                          size_t length, const PtqScheme *schemes, const Progress *progress,
                          Error *error);
void quantized_stage_close(QuantizedStage *quantized);
