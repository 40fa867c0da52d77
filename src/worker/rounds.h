/* How many rounds of provisional figures are worth taking ahead of a sweep. */
#pragma once

#include "plan/candidates.h"
#include "study/study.h"

/* From the seconds that each takes. */
size_t rounds_worth_taking(double sweep, double round);

/* The same for this sweep, less what the cache and the history have of it. */
bool rounds_before_sweep(Study *study, const Candidates *candidates, size_t *rounds,
                         const Progress *progress, Error *error);
