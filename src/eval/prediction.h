/* A layer's predicted KL: the second-order term of the model's loss. */
#pragma once

#include "calibrate/sensitivity.h"
#include "eval/measure.h"

/* Part of a result's identity: raise it when predictions change. */
enum { PREDICTOR_VERSION = 2 };

/* The PTQ_WANT_ flags that the measurement must have been made with. */
unsigned prediction_wants(const Sensitivity *sensitivity);

/* gains[rows], zeros so far, get how much each row's error adds to the KL, up to a factor. */
void prediction_row_gains(const Sensitivity *sensitivity, const Layer *layer, float *gains);

/* The factor on a KL from sampled tokens, where the weights cause that share of the error. */
double prediction_optimism(const Sensitivity *sensitivity, const PreparedLayer *prepared,
                           const PtqScheme *scheme, double of_weights);

/* The part of the predicted KL that falls on windows' first tokens; NaN without sampled tokens. */
bool predict_first_token_share(Sensitivity *sensitivity, const PreparedLayer *prepared,
                               const Substitute *quantized, double *share, const Progress *progress,
                               Error *error);

/* *kl is NaN if the sensitivity is not loaded. */
bool predict_kl(Sensitivity *sensitivity, const PreparedLayer *prepared,
                const Measurement *measurement, double *kl, const Progress *progress, Error *error);
