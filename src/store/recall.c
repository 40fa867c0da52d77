#include "store/recall.h"

#define SAME_RESULT                                                                                \
    " FROM runs CROSS JOIN results ON results.run = runs.id AND identity = :identity"              \
    " AND layer = :layer AND scheme = :scheme"

#define MEETS_NEEDS                                                                                \
    " WHERE (predicted_kl IS NOT NULL OR NOT :predicted) AND (sampled_rows = 0 OR :sampled)"

/* `key` may lack its scheme. */
static Json *need_values(const ResultKey *key, ResultNeeds needs) {
    return JSON_OBJECT({"identity", json_text(key->identity.text)},
                       {"layer", json_text(key->layer)}, {"scheme", json_text(key->scheme)},
                       {"predicted", json_flag(needs.needs_prediction)},
                       {"sampled", json_flag(needs.takes_samples)});
}

bool recall_result(Store *store, const ResultKey *key, ResultNeeds needs, Result *result,
                   Error *error) {
    Json *rows = store_query(
        store, "SELECT results.*" SAME_RESULT MEETS_NEEDS " ORDER BY results.id LIMIT 1",
        need_values(key, needs), error);
    *result = result_from_row(json_item(rows, 0));
    json_free(rows);
    return rows != NULL;
}

Json *recall_predictions(Store *store, Hash identity, const char *layer, ResultNeeds needs,
                         Error *error) {
    return store_query(store,
                       "SELECT min(results.id) AS id, scheme, predicted_kl, expert_tokens"
                       " FROM runs CROSS JOIN results ON results.run = runs.id"
                       " AND identity = :identity AND layer = :layer" MEETS_NEEDS
                       " GROUP BY scheme",
                       need_values(&(ResultKey){identity, layer, NULL}, needs), error);
}

Json *recall_measurement(Store *store, const ResultKey *key, Hash text, Error *error) {
    return store_query(
        store,
        "SELECT measurements.*" SAME_RESULT
        " JOIN measurements ON result = results.id AND text_hash = :text LIMIT 1",
        JSON_OBJECT({"identity", json_text(key->identity.text)}, {"layer", json_text(key->layer)},
                    {"scheme", json_text(key->scheme)}, {"text", json_text(text.text)}),
        error);
}

Json *recall_measurements(Store *store, Hash identity, Error *error) {
    return store_query(store,
                       "SELECT max(results.id) AS id, layer, scheme, predicted_kl,"
                       " kl AS measured_kl, measurements.tokens AS tokens, text_files, text_hash"
                       " FROM runs CROSS JOIN results ON results.run = runs.id"
                       " AND identity = :identity JOIN measurements ON result = results.id"
                       " WHERE predicted_kl IS NOT NULL GROUP BY layer, scheme, text_hash"
                       " ORDER BY id",
                       JSON_OBJECT({"identity", json_text(identity.text)}), error);
}

bool recall_run(Store *store, Run *run, Error *error) {
    run->resumes = true;
    return store_integer(store,
                         "SELECT max(id) FROM runs WHERE identity = :identity AND kind = :kind"
                         " AND target = :target AND request IS :request",
                         json_share(run->row), &run->id, error);
}
