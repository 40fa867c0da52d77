/* From a Task to the study's calls that carry it out. */
#pragma once

#include "worker/worker.h"

/* study_prepare, after a notice of what calibration will cost. */
bool calibrate_layer(Study *study, size_t layer, const Progress *progress, Error *error);

/* A save or a draft. It cannot be cancelled, and updates the worker's Draft. */
void run_keeping(Worker *worker, Study *study, const Task *task);

/* A sweep, with an event for each result. */
bool send_scores(Worker *worker, Study *study, Candidates *candidates, const Progress *progress,
                 Error *error);

/* A long task; false if it was cancelled, and is to be run again. `shared` yields to
 * requests; `alone` does not, and is for steps that use the foreground's session. */
bool run_task(Worker *worker, Study *study, Task *task, const Progress *shared,
              const Progress *alone);
