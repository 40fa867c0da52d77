/* Finished work, found by the identity of its run, so that it need not be done again. */
#pragma once

#include "base/hash.h"
#include "store/record.h"

typedef struct {
    Hash identity;
    const char *layer, *scheme;
} ResultKey;

/* Which results will do. */
typedef struct {
    bool needs_prediction, takes_samples;
} ResultNeeds;

/* The first such result; its id is 0 if there is none. */
bool recall_result(Store *store, const ResultKey *key, ResultNeeds needs, Result *result,
                   Error *error);

/* The same for all of a layer's schemes at once, but only id, scheme, predicted_kl and
 * expert_tokens, which is several times quicker. */
Json *recall_predictions(Store *store, Hash identity, const char *layer, ResultNeeds needs,
                         Error *error);

/* A list of at most one row of the measurements table. The caller drops it. */
Json *recall_measurement(Store *store, const ResultKey *key, Hash text, Error *error);

/* Every measurement of one layer under this identity that has a prediction beside it, the latest
 * last: {id, layer, scheme, predicted_kl, measured_kl, tokens, text_files, text_hash}. The caller
 * drops the list. */
Json *recall_measurements(Store *store, Hash identity, Error *error);

/* Makes `run` continue the latest one of its kind, identity, target and request, if there is one.
 */
bool recall_run(Store *store, Run *run, Error *error);
