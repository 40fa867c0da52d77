/* Reads from the history. The caller drops what these return. */
#pragma once

#include "store/store.h"

/* The runs, newest first, each with its `result_count`. */
json_t *history_runs(Store *store, Error *error);

/* A run with its `results`, and its `evaluation` or `plan` if it has one. Given a result's id: its
 * run, with that result alone. */
json_t *history_entry(Store *store, int64_t id, Error *error);
