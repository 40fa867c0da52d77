/* Every layer's predicted KL, roughly and soon: from one forward and backward pass over a few short
 * windows, with no calibration. Nothing of it goes to the cache or the history. */
#pragma once

#include "ptq/scheme.h"
#include "study/study.h"

typedef struct {
    /* From the head down, and the tables last. `kl` is NaN for a layer that cannot be scored. */
    void (*figure)(void *context, size_t layer, double kl, size_t tokens);
    void *context;
} ProvisionalObserver;

/* Of one round, as the operations of a matmul that take as long. */
double provisional_operations(const Model *model);

/* Long. `schemes` is by layer, with keep for those that are not wanted. Each round has other
 * tokens, so that figures can be averaged. Needs model_has_head. */
bool study_provisional_round(Study *study, const PtqScheme *schemes, size_t round,
                             const ProvisionalObserver *observer, const Progress *progress,
                             Error *error);
