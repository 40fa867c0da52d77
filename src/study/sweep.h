/* Many layers under many schemes, and measurements of single layers. These are long calls. Each
 * result is recorded as it is finished, and what the history already has is not computed again. */
#pragma once

#include "eval/evaluate.h"
#include "plan/candidates.h"
#include "study/study.h"

typedef struct {
    /* For each result, stored ones first. `choice` is its place on the layer's scheme list. */
    void (*result)(void *context, size_t layer, size_t choice, const Result *result);
    void *context;
} SweepObserver;

/* Scores every choice on the candidate set, or those of the options' shard; where sums suffice, a
 * tied stack's are estimated from a sample. The last layers come
 * first, as the backward pass reaches them. Results come without measured_kl. `observer` may be
 * NULL. */
bool study_sweep(Study *study, Candidates *candidates, const SweepObserver *observer,
                 const Progress *progress, Error *error);

/* Short, and before any other work on these candidates. If all of them are scored by samples, the
 * study predicts and checks plans on fewer of the probe's windows from here on. */
bool study_shorten_probe(Study *study, const Candidates *candidates, const Progress *progress,
                         Error *error);

/* Short. [layers, SCHEME_LIST_LIMIT]: what study_sweep would score, or with `recalls` false, would
 * score with an empty history. The caller frees it. */
bool *study_sweep_pending(Study *study, const Candidates *candidates, bool recalls,
                          const Progress *progress, Error *error);

/* Fills in the measured KL of a recorded result, on the held-out text. A measurement that the
 * history already had lacks the perplexities, the agreement and the headroom, which are NaN. */
bool study_measure(Study *study, size_t layer, Result *result, Evaluation *evaluation,
                   const Progress *progress, Error *error);

/* Short. Fills in measured_kl only if the history has it for this held-out text. */
bool study_recall_measured(Study *study, Result *result, const Progress *progress, Error *error);
