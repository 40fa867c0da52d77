/* One layer made ready to be quantized, again and again. */
#pragma once

#include "calibrate/calibration.h"
#include "eval/fused_peak.h"
#include "forward/matmul.h"
#include "plan/rules.h"

typedef struct PreparedLayer PreparedLayer;
struct PreparedLayer {
    const Model *model;
    size_t index;
    const Layer *layer;
    float *values; /* [rows, columns] */
    float *bias;   /* may be NULL */
    PtqWeights *weights;
    bool shares_peak; /* whether `weights` has been told its fused layers' */
    float peak;

    /* These are NULL until the prepared layer is calibrated, and where the layer has none. */
    Calibration *calibration;
    Input *input;
    float *frequencies; /* [rows] of a table; they sum to 1 */

    /* On demand: the input's H or, where that is enough to round, its diagonal. */
    PtqHessian *hessian, *diagonal;

    /* A rescaled prepared layer has W·diag(divisors), and an H of its own for X / divisors. */
    PreparedLayer *original; /* itself, unless it is rescaled */
    float *divisors, *output_divisors, *h;

    /* From the gradients, as schemes come to need them. A rescaled layer has its own `fisher`
     * alone. */
    unsigned sought; /* PTQ_NEEDS_ flags */
    Blob fisher_entry;
    float *fisher_values;
    PtqHessian *fisher;
    PtqCoupling *coupling;

    /* Kept between measurements. */
    double output_energy; /* ‖Y − bias‖² a token; NaN until it is asked for */
    float *outputs;       /* Y [tokens, rows], if it is small enough */
};

PreparedLayer *prepared_layer_open(const Model *model, size_t layer, Error *error);
void prepared_layer_free(PreparedLayer *prepared);

/* Attaches the layer's input and, for a table, how often each row is looked up. */
bool prepared_layer_calibrate(PreparedLayer *prepared, Calibration *calibration,
                              const Progress *progress, Error *error);

/* Long, unless the cache has H. What measuring a calibrated layer's errors needs. */
bool prepared_layer_add_hessian(PreparedLayer *prepared, const Progress *progress, Error *error);

/* Long, unless curvature_has. Attaches what the scheme needs of the gradients to a calibrated
 * layer. Where they are of no use, a notice says so and the word has no effect. */
bool prepared_layer_add_curvature(PreparedLayer *prepared, const PtqScheme *scheme,
                                  const Progress *progress, Error *error);

/* Long. The least that rounding needs: the gradients' matrices, and H only if none stands in. */
bool prepared_layer_add_steering(PreparedLayer *prepared, const PtqScheme *scheme,
                                 const Progress *progress, Error *error);

/* Tells the weights their fused layers' peak, once, if the scheme needs that. `rescaling.columns`
 * is filled in here. */
bool prepared_layer_share_peak(PreparedLayer *prepared, const PtqScheme *scheme,
                               Rescaling rescaling, Error *error);

/* What libptq needs of it, as it stands. */
PtqProblem prepared_layer_problem(const PreparedLayer *prepared);

/* A copy with each input channel, and each output channel, divided; either may be NULL. The
 * original must outlive it. */
PreparedLayer *prepared_layer_rescale(PreparedLayer *original, const float *input_divisors,
                                      const float *output_divisors, Error *error);

/* The same without the copy, which leaves the original with no weights. */
PreparedLayer *prepared_layer_rescale_in_place(PreparedLayer *original, const float *input_divisors,
                                               const float *output_divisors, Error *error);

/* What the activation words act on, not yet divided: [tokens, columns] of the layer's input or,
 * for a table, of the vectors looked up. *owned is the caller's to free. */
const float *prepared_layer_activations(PreparedLayer *prepared, float **owned,
                                        const Progress *progress, Error *error);

/* How many those are. */
size_t prepared_layer_tokens(const PreparedLayer *prepared);

Linear prepared_layer_linear(const PreparedLayer *prepared);

/* Turns libptq's status into an error that names the layer. */
bool layer_check(const Layer *layer, PtqStatus status, Error *error);
PtqCancel cancel_of(const Progress *progress);
