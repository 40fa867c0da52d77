/* One layer made ready to be quantized, again and again. */
#pragma once

#include "eval/calibration.h"

typedef struct {
    size_t index;
    const Layer *layer;
    float *values; /* [rows, columns] */
    float *bias;   /* may be NULL */
    PtqWeights *weights;
    Input *input;         /* NULL until calibrated */
    double output_energy; /* ‖Y − bias‖² a token; NaN until it is asked for */
} Subject;

Subject *subject_open(const Model *model, size_t layer, Error *error);
void subject_free(Subject *subject);

/* Attaches the layer's input, if it has one. */
bool subject_calibrate(Subject *subject, Calibration *calibration, const Progress *progress,
                       Error *error);

/* `want` is PTQ_WANT_ flags. The caller frees the result. */
bool subject_quantize(Subject *subject, const PtqScheme *scheme, unsigned want, PtqResult *result,
                      const Progress *progress, Error *error);

/* Fills output_energy; needs an input. */
bool subject_measure_output(Subject *subject, const Progress *progress, Error *error);

/* The type in which a layer's scales are stored. */
PtqScaleType layer_scale_type(const Layer *layer);

/* Its size under a scheme, in bits, without the bias. */
double layer_bits(const Layer *layer, const PtqScheme *scheme);
