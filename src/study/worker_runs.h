/* From an Errand to the study's calls that carry it out. Private to worker*.c. */
#pragma once

#include "study/worker.h"

/* A save or a draft. It cannot be cancelled, and updates the worker's Draft. */
void run_keeping(Worker *worker, Study *study, const Errand *errand);

/* A long errand; false if it was cancelled, and is to be run again. `shared` may answer requests
 * from inside, and `alone` does not. */
bool run_errand(Worker *worker, Study *study, Errand *errand, const Progress *shared,
                const Progress *alone);
