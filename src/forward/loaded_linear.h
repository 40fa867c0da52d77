/* A stored matrix, in the form that one precision multiplies by. */
#pragma once

#include "format/safetensors.h"
#include "forward/matmul.h"

/* Under BF16 the weights are never widened whole. They are packed from the checkpoint, for each
 * direction when it is first used. */
typedef struct {
    const Tensor *tensor;
    bool transposed; /* it is stored as [inputs, outputs] */
    size_t outputs, inputs;
    const float *bias; /* borrowed; NULL until the caller sets it */
    float *widened;    /* NULL under BF16 */
    PtqBf16Operand forward, backward;
} LoadedLinear;

/* The activations that were last packed, so that layers with one input pack it once. It starts as
 * {0}. Whoever changes those values sets `source` to NULL. */
typedef struct {
    const float *source;
    PtqBf16Operand packed;
} PackedInput;

void packed_input_release(PackedInput *input);

/* NaN and infinity are refused with their place, here or at first use. Close it even after a
 * failure. */
bool loaded_linear_open(LoadedLinear *linear, const Tensor *tensor, bool transposed,
                        Precision precision, Error *error);
void loaded_linear_close(LoadedLinear *linear);

/* As linear_forward and linear_backward. The latter uses `input` only as room. */
bool loaded_linear_forward(LoadedLinear *linear, PackedInput *input, const float *x, size_t tokens,
                           float *y, const Progress *progress, Error *error);
bool loaded_linear_backward(LoadedLinear *linear, PackedInput *input, const float *dy,
                            size_t tokens, float *dx, const Progress *progress, Error *error);
