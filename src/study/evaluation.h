/* The whole model under a plan. These are long calls. */
#pragma once

#include <jansson.h>

#include "plan/plan.h"
#include "study/study.h"

/* Evaluates on the held-out text, fills in the plan's measured KL and records a run of its own.
 * Gives the figures as `eval --json` prints them; the caller drops them. Among them, `chain` lists
 * the relative squared error of the hidden state after each block. */
json_t *study_evaluate(Study *study, Plan *plan, const Progress *progress, Error *error);

/* Fills in the measured KL and records nothing, for a search. */
bool study_measure_plan(Study *study, Plan *plan, const Progress *progress, Error *error);
