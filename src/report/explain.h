/* The sentences that go with a table of results. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* For each result, by id: its diagnosis, how it was computed, and its worst tokens. */
void explain_results(FILE *out, const json_t *results);
