/* Predictions corrected by measurements, none of them on the held-out text. */
#pragma once

#include "plan/planner.h"
#include "study/study_private.h"

enum { MEASURED_ALONE = 6, USUAL_GROUPS = 7 };

/* The most tokens of the probe that a plan is checked on. */
static inline size_t check_tokens(const Study *study) {
    return study->short_probe_windows.ids ? 2048 : 4096;
}

/* Some of the probe's windows, and what has been learned. Free it even after a failure. */
typedef struct {
    Study *study;
    Windows windows;
    Stream stream;
    Blob base_logits;
    bool *is_measured;  /* by layer */
    Json *measurements; /* as the plan file lists them */
} Corrections;

bool corrections_open(Corrections *corrections, Study *study, Error *error);
void corrections_close(Corrections *corrections);

/* Short. Takes the history's measurements of single layers in place of their predictions. A layer's
 * other choices move by the same factor. */
bool corrections_recall(Corrections *corrections, Candidates *candidates, Error *error);

/* Long. Measures alone the few layers that `plan` spends most on, as `cheaper` rounds them, and the
 * rest slot by slot, as `plan` does. Tied layers, and a stack of experts, count as one. Their
 * predictions move by measured over predicted KL. */
bool corrections_measure(Corrections *corrections, Candidates *candidates, const Plan *plan,
                         const Plan *cheaper, const Progress *progress, Error *error);

/* Long. Two whole plans' KL on the same windows. */
bool corrections_compare(Corrections *corrections, const Plan *first, const Plan *second,
                         double *first_kl, double *second_kl, const Progress *progress,
                         Error *error);
