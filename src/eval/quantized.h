/* A layer under one scheme, able to stand in for the original in a forward pass. */
#pragma once

#include "eval/prepared_layer.h"
#include "ptq/integer.h"

typedef struct {
    Substitute substitute; /* first, so that one pointer serves as both */
    size_t index;
    const Layer *layer;
    PtqScheme scheme;
    PtqResult result;
    float *bias;
    float *divisors;          /* of the input; NULL without smoothing, or once it is folded */
    PtqActivationGrid grid;   /* with activation words */
    PtqIntegerLayer *integer; /* where the scales factor out */
    EntryName entry;          /* where the cache keeps its rounding; else empty */
    bool is_recalled;         /* from there */
} QuantizedLayer;

/* `want` is PTQ_WANT_ flags; a forward pass needs the values. The prepared layer must be calibrated
 * if the scheme needs that, and rescaled if it smooths. */
QuantizedLayer *quantized_layer_new(PreparedLayer *prepared, const PtqScheme *scheme, unsigned want,
                                    const Progress *progress, Error *error);
/* Weights that were rounded elsewhere, with no bias yet. Takes `values`, [rows, columns], and fails
 * on NULL. */
QuantizedLayer *quantized_layer_of_values(const Layer *layer, size_t index, float *values,
                                          Error *error);
void quantized_layer_free(QuantizedLayer *quantized);

/* The grid of the scheme's activations. Only aclip and tables go through the calibration tokens. */
bool quantized_input_grid(PtqActivationGrid *grid, PreparedLayer *prepared, const PtqScheme *scheme,
                          const Progress *progress, Error *error);

/* The vector that a quantized table gives for one row: out[columns]. */
void quantized_look_up(const QuantizedLayer *table, size_t row, float *out);
