#include "store/recall.h"

#define SAME_RESULT                                                                                \
    " FROM runs CROSS JOIN results ON results.run = runs.id AND identity = :identity"              \
    " AND layer = :layer AND scheme = :scheme"

static json_t *key_values(const ResultKey *key, const char *name, json_t *value) {
    return json_pack("{ss ss ss so}", "identity", key->identity.text, "layer", key->layer, "scheme",
                     key->scheme, name, value);
}

bool recall_result(Store *store, const ResultKey *key, bool predicted, Result *result,
                   Error *error) {
    json_t *rows = store_query(store,
                               "SELECT results.*" SAME_RESULT
                               " WHERE predicted_kl IS NOT NULL OR NOT :predicted"
                               " ORDER BY results.id LIMIT 1",
                               key_values(key, "predicted", json_boolean(predicted)), error);
    *result = result_from_row(json_array_get(rows, 0));
    json_decref(rows);
    return rows != NULL;
}

json_t *recall_measurement(Store *store, const ResultKey *key, Hash text, Error *error) {
    return store_query(store,
                       "SELECT measurements.*" SAME_RESULT
                       " JOIN measurements ON result = results.id AND text_hash = :text LIMIT 1",
                       key_values(key, "text", json_string(text.text)), error);
}

bool recall_run(Store *store, Run *run, Error *error) {
    run->resumes = true;
    return store_integer(store,
                         "SELECT max(id) FROM runs WHERE identity = :identity AND kind = :kind"
                         " AND target = :target AND request IS :request",
                         json_incref(run->row), &run->id, error);
}
