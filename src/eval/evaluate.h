/* A quantized model against the original, on held-out text. */
#pragma once

#include "eval/calibration.h"

typedef struct {
    size_t tokens;
    double perplexity, base_perplexity;
    double kl, kl_stderr; /* the error is across windows; NaN for a single one */
    double top1_agreement;
    double headroom_bits; /* the least among the integer layers; NaN if there are none */
} Evaluation;

/* `schemes` has one for each layer. Work starts at the first stage that they change. */
bool evaluate(const Stream *held_out, Calibration *calibration, const PtqScheme *schemes,
              Evaluation *evaluation, const Progress *progress, Error *error);
