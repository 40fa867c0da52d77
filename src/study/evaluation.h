/* The whole model under one scheme a layer. */
#pragma once

#include <jansson.h>

#include "study/study.h"

/* Long. Evaluates on the held-out text and records a run of its own. `schemes` has one for each
 * layer. Gives the figures as `eval --json` prints them; the caller drops them. */
json_t *study_evaluate(Study *study, const PtqScheme *schemes, const Progress *progress,
                       Error *error);
