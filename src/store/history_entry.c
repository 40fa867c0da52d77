#include "store/history.h"

#include "base/json.h"
#include "forward/precision.h"
#include "store/result.h"

#define CHOSEN_RESULTS " FROM results WHERE run = :id OR results.id = :id"

static Json *query_id(Store *store, const char *sql, int64_t id, Error *error) {
    return store_query(store, sql, JSON_OBJECT({"id", json_integer(id)}), error);
}

static bool add_rows(Store *store, Json *entry, const char *key, const char *sql, int64_t id,
                     Error *error) {
    Json *rows = query_id(store, sql, id, error);
    return rows && json_put(entry, key, rows, error);
}

/* Puts the first row, if there is one, under `key`; or its columns into the object itself. */
static bool add_row(Store *store, Json *object, const char *key, const char *sql, int64_t id,
                    Error *error) {
    Json *rows = query_id(store, sql, id, error);
    Json *row = json_item(rows, 0);
    bool ok = rows && (!row || (key ? json_put(object, key, json_share(row), error)
                                    : json_put_all(object, row, error)));
    json_free(rows);
    return ok;
}

static bool add_results(Store *store, Json *entry, int64_t id, Error *error) {
    Json *rows = query_id(store, "SELECT *" CHOSEN_RESULTS " ORDER BY id", id, error);
    bool ok = rows && json_put(entry, "results", json_new_array(), error);
    for (size_t i = 0; ok && i < json_item_count(rows); i++) {
        const Json *row = json_item(rows, i);
        Result result = result_from_row(row);
        Json *shown = result_json(&result);
        ok =
            json_push(json_member(entry, "results"), shown, error) &&
            json_put(shown, "starred", json_share(json_member(row, "starred")), error) &&
            json_put(shown, "note", json_share(json_member(row, "note")), error) &&
            (!json_is(json_member(row, "measured_kl"), JSON_KIND_NUMBER) ||
             add_row(store, shown, "measurement",
                     "SELECT * FROM measurements WHERE result = :id"
                     " ORDER BY kl = (SELECT measured_kl FROM results WHERE id = :id) DESC LIMIT 1",
                     result.id, error));
    }
    json_free(rows);
    return ok;
}

static bool mark_estimates(Json *rows, Error *error) {
    for (size_t i = 0; i < json_item_count(rows); i++) {
        Result result = result_from_row(json_item(rows, i));
        if (!json_put(json_item(rows, i), "estimate", json_flag(result_is_estimate(&result)),
                      error))
            return false;
    }
    return true;
}

bool history_add_plan_layers(Store *store, Json *entry, Error *error) {
    static const char sql[] =
        "SELECT listed.key AS layer, listed.value AS scheme, bits_per_weight, bytes, output_error,"
        " predicted_kl, diagnosis FROM json_each(:layers) AS listed"
        " LEFT JOIN results ON results.id = ("
        "  SELECT results.id FROM runs CROSS JOIN results ON results.run = runs.id"
        "  WHERE identity = :identity AND layer = listed.key AND scheme = listed.value"
        "  ORDER BY predicted_kl IS NULL, output_error IS NULL LIMIT 1)";
    Json *rows = store_query(
        store, sql,
        JSON_OBJECT({"layers", json_share(json_member(json_member(entry, "plan"), "layers"))},
                    {"identity", json_share(json_member(entry, "identity"))}),
        error);
    return rows && json_put(entry, "plan_layers", rows, error) && mark_estimates(rows, error);
}

static bool add_plan_details(Store *store, Json *entry, int64_t id, Error *error) {
    static const char twin[] =
        "SELECT runs.id AS run, other.plan ->> 'measured_kl' AS kl,"
        " other.plan ->> '$.held_out.hash' AS text_hash FROM runs"
        " CROSS JOIN plans AS other ON other.run = runs.id"
        " WHERE identity = (SELECT identity FROM runs WHERE id = :id) AND kl IS NOT NULL"
        " AND other.plan -> 'layers' = (SELECT plan -> 'layers' FROM plans WHERE run = :id)"
        " ORDER BY runs.id DESC LIMIT 1";
    bool is_measured = json_member(json_member(entry, "plan"), "measured_kl") != NULL;
    return history_add_plan_layers(store, entry, error) &&
           (is_measured || add_row(store, entry, "measured_by", twin, id, error));
}

static bool add_details(Store *store, Json *entry, int64_t id, Error *error) {
    /* Beside max(), SQLite takes the other columns from the row that has the maximum. */
    static const char groups[] =
        "SELECT layer, trials, stars, id, scheme FROM ("
        " SELECT layer, count(*) AS trials, sum(starred) AS stars, id, scheme,"
        " max(starred << 62 | id), sum(id) / count(*) AS place" CHOSEN_RESULTS
        " GROUP BY layer) ORDER BY place";
    return add_results(store, entry, id, error) &&
           add_rows(store, entry, "groups", groups, id, error) &&
           add_row(store, entry, NULL, "SELECT id AS result FROM results WHERE id = :id", id,
                   error) &&
           add_row(store, entry, "evaluation", "SELECT * FROM evaluations WHERE run = :id", id,
                   error) &&
           add_row(store, entry, NULL,
                   "SELECT path, format, bytes, old_packing, plan FROM plans WHERE run = :id", id,
                   error) &&
           (!json_member(entry, "plan") || add_plan_details(store, entry, id, error));
}

/* A read-only history of an earlier format has no such column. */
static bool add_precision(Json *entry, Error *error) {
    return json_member(entry, "precision") ||
           json_put(entry, "precision", json_text(precision_names[PRECISION_F32]), error);
}

Json *history_entry(Store *store, int64_t id, Error *error) {
    Json *entry = json_new_object();
    if (add_row(store, entry, NULL,
                "SELECT * FROM runs WHERE id IN (:id, (SELECT run FROM results WHERE id = :id))",
                id, error) &&
        (json_member_count(entry) > 0 || history_unknown_id(store, id, error)) &&
        add_precision(entry, error) && add_details(store, entry, id, error))
        return entry;
    json_free(entry);
    return NULL;
}
