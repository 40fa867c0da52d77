/* How much the model's prediction depends on each layer's outputs: G_r, the mean over tokens of
 * g_r², where g is the gradient of the summed log-loss under labels sampled from the model. One
 * backward pass gives G for every layer, and it is cached like H. */
#pragma once

#include "eval/stream.h"

/* The floats belong to the blob. */
typedef struct {
    Blob blob;
    const float *outputs;  /* [rows]: G of a linear layer or the head; else NULL */
    const float *look_ups; /* [columns]: G of a table's vectors; else NULL */
} Sensitivity;

/* False for a layer of a layer file that brings no gradient or no input. */
bool sensitivity_exists(const Model *model, size_t layer);

/* The rest need sensitivity_exists. */
bool sensitivity_has(const Stream *stream, size_t seed, size_t layer);

/* Runs the backward pass as far as this layer, from where it last stopped. */
bool sensitivity_prepare(const Stream *stream, size_t seed, size_t layer, const Progress *progress,
                         Error *error);

/* Prepares it if need be. The caller closes the blob. */
bool sensitivity_get(Sensitivity *sensitivity, const Stream *stream, size_t seed, size_t layer,
                     const Progress *progress, Error *error);
