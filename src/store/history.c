#include "store/history.h"

#include "base/json.h"
#include "store/result.h"

json_t *history_runs(Store *store, Error *error) {
    return store_query(store,
                       "SELECT id, time, kind, model, note,"
                       " (SELECT count(*) FROM results WHERE run = runs.id) AS result_count"
                       " FROM runs ORDER BY id DESC",
                       NULL, error);
}

static json_t *query_id(Store *store, const char *sql, int64_t id, Error *error) {
    return store_query(store, sql, json_pack("{sI}", "id", (json_int_t)id), error);
}

static bool add_results(Store *store, json_t *entry, int64_t id, Error *error) {
    json_t *rows =
        query_id(store, "SELECT * FROM results WHERE run = :id OR id = :id ORDER BY id", id, error);
    bool ok = rows && json_put(entry, "results", json_array(), error);
    for (size_t i = 0; ok && i < json_array_size(rows); i++) {
        Result result = result_from_row(json_array_get(rows, i));
        ok = json_push(json_object_get(entry, "results"), result_json(&result), error);
    }
    json_decref(rows);
    return ok;
}

static bool add_detail(Store *store, json_t *entry, const char *key, const char *sql, int64_t id,
                       Error *error) {
    json_t *rows = query_id(store, sql, id, error);
    json_t *row = json_array_get(rows, 0);
    bool ok = rows && (!row || json_put(entry, key, json_incref(row), error));
    json_decref(rows);
    return ok;
}

static bool unwrap_plan(json_t *entry, Error *error) {
    const json_t *row = json_object_get(entry, "plan");
    return !row || (json_put(entry, "path", json_incref(json_object_get(row, "path")), error) &&
                    json_put(entry, "plan", json_incref(json_object_get(row, "plan")), error));
}

json_t *history_entry(Store *store, int64_t id, Error *error) {
    json_t *rows = query_id(
        store, "SELECT * FROM runs WHERE id IN (:id, (SELECT run FROM results WHERE id = :id))", id,
        error);
    if (!rows)
        return NULL;
    json_t *entry = json_incref(json_array_get(rows, 0));
    json_decref(rows);
    if (!entry)
        error_set(error, "%s: no run or result has the id %lld", store->path.text, (long long)id);
    else if (add_results(store, entry, id, error) &&
             add_detail(store, entry, "evaluation", "SELECT * FROM evaluations WHERE run = :id", id,
                        error) &&
             add_detail(store, entry, "plan", "SELECT path, plan FROM plans WHERE run = :id", id,
                        error) &&
             unwrap_plan(entry, error))
        return entry;
    json_decref(entry);
    return NULL;
}
