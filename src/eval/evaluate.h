/* A quantized model against the original, on held-out text. */
#pragma once

#include "eval/quantizer.h"
#include "eval/tally.h"

/* Logits exist in memory for this many tokens at a time. */
enum { LOGIT_TOKENS = 256 };

/* Weights that come from elsewhere than schemes. A stage's changes are freed even if it fails. */
typedef struct {
    QuantizedLayer *(*table)(const void *context, size_t layer, Error *error);
    bool (*stage)(const void *context, size_t stage, StageChanges *changes, Error *error);
    const void *context;
} WeightSource;

typedef struct {
    const Stream *held_out;
    Quantizer *quantizer;
    /* By layer. Other than the quantizer's own, they borrow just its calibration. */
    const PtqScheme *schemes;
    /* Optional, for many evaluations in a row: a place to keep the original's logits on disk. */
    Blob *base_logits;
    const WeightSource *source; /* optional, in place of the quantizer and the schemes */
    Positions positions;
    bool skips_chain; /* which saves reading, or making again, the original's state at each block */
} EvaluationRequest;

/* The size of `base_logits`; 0 where they are too large to keep, and are computed each time. */
size_t kept_logits_size(const Stream *held_out);

/* Work starts at the first stage that the schemes change. */
bool evaluate(const EvaluationRequest *request, Evaluation *evaluation, const Progress *progress,
              Error *error);
