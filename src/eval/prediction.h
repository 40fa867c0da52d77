/* A layer's predicted KL: the second-order term of the model's loss. */
#pragma once

#include "eval/measure.h"
#include "eval/sensitivity.h"

/* The PTQ_WANT_ flags that the measurement must have been made with. */
unsigned prediction_wants(const Sensitivity *sensitivity);

/* *kl is NaN if the sensitivity is not loaded. */
bool predict_kl(Sensitivity *sensitivity, const Subject *subject, const Measurement *measurement,
                double *kl, const Progress *progress, Error *error);
