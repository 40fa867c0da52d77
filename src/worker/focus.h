/* A sweep that takes the layers in view before the others. */
#pragma once

#include "study/sweep.h"
#include "worker/worker.h"

/* study_sweep, which turns to the worker's focus at the start and after any result. The observer
 * may see a result twice. */
bool sweep_focus_first(Worker *worker, Study *study, Candidates *candidates,
                       const SweepObserver *observer, const Progress *progress, Error *error);
