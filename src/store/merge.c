#include "store/merge.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "build_config.h"
#include "ptq/runtime.h"
#include "store/recall.h"

typedef struct {
    Store *store, *source;
    MergeCounts *added;
} Merge;

static json_int_t id_of(const json_t *row) {
    return json_integer_value(json_object_get(row, "id"));
}

static json_t *source_rows(const Merge *merge, const char *sql, const json_t *owner, Error *error) {
    return store_query(merge->source, sql, json_pack("{sI}", "id", id_of(owner)), error);
}

/* A statement that returns a nonzero number if it changed something. */
static bool count_change(Merge *merge, const char *sql, json_t *row, size_t *count, Error *error) {
    int64_t changed;
    if (!store_integer(merge->store, sql, json_incref(row), &changed, error))
        return false;
    *count += changed != 0;
    return true;
}

/* From here on `row` has its id in the store. */
static bool merge_marks(Merge *merge, const char *table, json_t *row, Error *error) {
    char note[256], star[128];
    text_format(note, sizeof note,
                "UPDATE %s SET note = iif(note IS NULL OR instr(:note, note), :note,"
                " note || '; ' || :note) WHERE id = :id AND NOT instr(ifnull(note, ''), :note)"
                " RETURNING id",
                table);
    text_format(star, sizeof star,
                "UPDATE %s SET starred = 1 WHERE id = :id AND NOT starred RETURNING id", table);
    return (!json_text_or(row, "note", NULL) ||
            count_change(merge, note, row, &merge->added->notes, error)) &&
           (!json_is_true(json_object_get(row, "starred")) ||
            count_change(merge, star, row, &merge->added->stars, error));
}

/* Gives `row` the id that it has in the store: `found`, or else a new one. */
static bool place(Merge *merge, const char *table, json_t *row, int64_t found, Error *error) {
    bool ok = true;
    if (!found) {
        json_t *unmarked = json_copy(row);
        json_object_del(unmarked, "note");
        json_object_del(unmarked, "starred");
        ok = record_numbered_row(merge->store, table, unmarked, &found, error);
        json_decref(unmarked);
    }
    return ok && json_put(row, "id", json_integer(found), error) &&
           merge_marks(merge, table, row, error);
}

static bool merge_measurement(Merge *merge, json_t *row, const json_t *result, Error *error) {
    int64_t found;
    if (!json_put(row, "result", json_integer(id_of(result)), error) ||
        !store_integer(
            merge->store,
            "SELECT 1 FROM measurements WHERE result = :result AND text_hash = :text_hash",
            json_incref(row), &found, error))
        return false;
    merge->added->measurements += !found;
    return found || record_row(merge->store, "measurements", row, NULL, error);
}

static bool is_usable_here(const json_t *run) {
    return strcmp(json_text_or(run, "version", ""), PTQLENS_VERSION) == 0 &&
           strcmp(json_text_or(run, "kernel", ""), ptq_kernel_name()) == 0;
}

static bool merge_result(Merge *merge, json_t *result, const json_t *run, Error *error) {
    json_t *measurements =
        source_rows(merge, "SELECT * FROM measurements WHERE result = :id", result, error);
    int64_t found = 0;
    bool ok =
        measurements && json_put(result, "run", json_integer(id_of(run)), error) &&
        store_integer(merge->store,
                      "UPDATE results SET predicted_kl = ifnull(predicted_kl, :predicted_kl),"
                      " measured_kl = ifnull(measured_kl, :measured_kl)"
                      " WHERE run = :run AND layer = :layer AND scheme = :scheme RETURNING id",
                      json_incref(result), &found, error) &&
        place(merge, "results", result, found, error);
    merge->added->results += !found;
    merge->added->unusable += !found && !is_usable_here(run);
    for (size_t i = 0; ok && i < json_array_size(measurements); i++)
        ok = merge_measurement(merge, json_array_get(measurements, i), result, error);
    json_decref(measurements);
    return ok;
}

/* What tells apart runs that began in the same second with the same settings. */
#define DETAILS(run)                                                                               \
    "ifnull((SELECT json_array(text_hash, layers) FROM evaluations WHERE run = " run "), '') ||"   \
    " ifnull((SELECT json_array(path, format, plan) FROM plans WHERE run = " run "), '')"

/* Runs have no id that holds across files. The same run has the same time, settings and details,
 * and results in common, though either copy may have gained or lost some. */
static bool find_run(Merge *merge, json_t *run, int64_t *found, Error *error) {
    if (strcmp(json_text_or(run, "kind", ""), "sweep") == 0) {
        Run sweep = {.row = run};
        bool ok = recall_run(merge->store, &sweep, error);
        *found = sweep.id;
        return ok;
    }
    json_t *rows = source_rows(
        merge,
        "SELECT *, " DETAILS(":id") " AS details,"
                                    " (SELECT json_group_array(layer || ' ' || scheme) FROM results"
                                    "  WHERE run = :id) AS trials FROM runs WHERE id = :id",
        run, error);
    bool ok =
        rows &&
        store_integer(
            merge->store,
            "SELECT id, (SELECT count(*) FROM results WHERE run = runs.id AND layer || ' ' || "
            "scheme IN"
            "  (SELECT value FROM json_each(:trials))) AS common"
            " FROM runs JOIN run_summaries ON run = id WHERE identity = :identity AND time = :time"
            " AND kind = :kind AND model = :model AND target = :target AND request IS :request"
            " AND id NOT IN temp.merged_runs AND " DETAILS(
                "runs.id") " = :details"
                           " AND (common OR NOT result_count OR :trials = '[]')"
                           " ORDER BY common DESC, result_count, id LIMIT 1",
            json_incref(json_array_get(rows, 0)), found, error);
    json_decref(rows);
    return ok;
}

static bool copy_detail(Merge *merge, const char *table, const json_t *from, const json_t *to,
                        Error *error) {
    char sql[64];
    text_format(sql, sizeof sql, "SELECT * FROM %s WHERE run = :id", table);
    json_t *rows = source_rows(merge, sql, from, error), *row = json_array_get(rows, 0);
    bool ok = rows && (!row || (json_put(row, "run", json_integer(id_of(to)), error) &&
                                record_row(merge->store, table, row, NULL, error)));
    json_decref(rows);
    return ok;
}

static bool merge_run(Merge *merge, json_t *from, Error *error) {
    json_t *results =
        source_rows(merge, "SELECT * FROM results WHERE run = :id ORDER BY id", from, error);
    json_t *run = json_copy(from);
    int64_t found = 0;
    bool ok = results && find_run(merge, from, &found, error) &&
              place(merge, "runs", run, found, error) &&
              store_integer(merge->store, "INSERT OR IGNORE INTO temp.merged_runs VALUES (:id)",
                            json_incref(run), NULL, error) &&
              (found || (copy_detail(merge, "evaluations", from, run, error) &&
                         copy_detail(merge, "plans", from, run, error)));
    merge->added->runs += !found;
    for (size_t i = 0; ok && i < json_array_size(results); i++)
        ok = merge_result(merge, json_array_get(results, i), run, error);
    json_decref(results);
    json_decref(run);
    return ok;
}

bool history_merge(Store *store, Store *source, MergeCounts *added, Error *error) {
    *added = (MergeCounts){0};
    Merge merge = {store, source, added};
    if (!store_begin(store, error))
        return false;
    json_t *runs = store_query(source, "SELECT * FROM runs ORDER BY id", NULL, error);
    bool ok = runs &&
              store_execute(store, "CREATE TEMP TABLE merged_runs (id INTEGER PRIMARY KEY)", error);
    for (size_t i = 0; ok && i < json_array_size(runs); i++)
        ok = merge_run(&merge, json_array_get(runs, i), error);
    json_decref(runs);
    return store_end(store, ok && store_execute(store, "DROP TABLE temp.merged_runs", error),
                     error);
}
