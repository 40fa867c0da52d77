/* Where the backward pass begins: labels drawn from the model's own prediction. */
#pragma once

#include "forward/precision.h"
#include "model/model.h"

/* From the head's input x[tokens, width], adds to dx the gradient of the summed log-loss, and to
 * squares[vocabulary] each logit's squared gradient. The latter is the expectation p·(1 − p) over
 * labels, which is known exactly. */
bool labels_backward(const Model *model, Precision precision, const float *x, size_t tokens,
                     size_t seed, float *dx, double *squares, const Progress *progress,
                     Error *error);
