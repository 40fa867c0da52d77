#include "store/merge.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "build_config.h"
#include "store/recall.h"
#include "store/settings.h"

typedef struct {
    Store *store, *source;
    MergeCounts *added;
} Merge;

static long long id_of(const Json *row) {
    return json_member_integer(row, "id");
}

static Json *source_rows(const Merge *merge, const char *sql, const Json *owner, Error *error) {
    return store_query(merge->source, sql, JSON_OBJECT({"id", json_integer(id_of(owner))}), error);
}

/* A statement that returns a nonzero number if it changed something. */
static bool count_change(Merge *merge, const char *sql, Json *row, size_t *count, Error *error) {
    int64_t changed;
    if (!store_integer(merge->store, sql, json_share(row), &changed, error))
        return false;
    *count += changed != 0;
    return true;
}

/* A merge joins notes with this, so what lies between two of them counts as a note of its own. */
#define NOTE_SEPARATOR "; "

static size_t part_length(const char *part) {
    const char *end = strstr(part, NOTE_SEPARATOR);
    return end ? (size_t)(end - part) : strlen(part);
}

static const char *next_part(const char *part) {
    const char *end = strstr(part, NOTE_SEPARATOR);
    return end ? end + strlen(NOTE_SEPARATOR) : NULL;
}

static bool has_part(const char *note, const char *part) {
    size_t length = part_length(part);
    for (; note; note = next_part(note))
        if (part_length(note) == length && memcmp(note, part, length) == 0)
            return true;
    return false;
}

static bool has_every_part(const char *note, const char *other) {
    while (other && has_part(note, other))
        other = next_part(other);
    return other == NULL;
}

/* `ours` may be NULL. The caller frees the result. */
static char *join_notes(const char *ours, const char *theirs, Error *error) {
    if (has_every_part(theirs, ours))
        return memory_printf(error, "%s", theirs);
    char *joined = memory_new(strlen(ours) + sizeof NOTE_SEPARATOR + strlen(theirs), 1, error);
    if (!joined)
        return NULL;
    char *end = stpcpy(joined, ours);
    for (const char *part = theirs; part; part = next_part(part))
        if (!has_part(ours, part))
            end = mempcpy(stpcpy(end, NOTE_SEPARATOR), part, part_length(part));
    return joined;
}

static bool write_note(Merge *merge, const char *table, const Json *row, const char *note,
                       Error *error) {
    char sql[64];
    text_format(sql, sizeof sql, "UPDATE %s SET note = :note WHERE id = :id", table);
    merge->added->notes++;
    return store_integer(merge->store, sql,
                         JSON_OBJECT({"id", json_integer(id_of(row))}, {"note", json_text(note)}),
                         NULL, error);
}

static bool merge_note(Merge *merge, const char *table, Json *row, Error *error) {
    const char *theirs = json_member_text(row, "note", "");
    if (!theirs[0])
        return true;
    char sql[64];
    text_format(sql, sizeof sql, "SELECT note FROM %s WHERE id = :id", table);
    Json *stored = store_query(merge->store, sql, json_share(row), error);
    if (!stored)
        return false;
    const char *ours = json_member_text(json_item(stored, 0), "note", NULL);
    bool ok = true;
    if (!has_every_part(ours, theirs)) {
        char *joined = join_notes(ours, theirs, error);
        ok = joined && write_note(merge, table, row, joined, error);
        free(joined);
    }
    json_free(stored);
    return ok;
}

/* From here on `row` has its id in the store. */
static bool merge_marks(Merge *merge, const char *table, Json *row, Error *error) {
    if (!merge_note(merge, table, row, error))
        return false;
    char star[128];
    text_format(star, sizeof star,
                "UPDATE %s SET starred = 1 WHERE id = :id AND NOT starred RETURNING id", table);
    return !json_as_flag(json_member(row, "starred")) ||
           count_change(merge, star, row, &merge->added->stars, error);
}

/* Gives `row` the id that it has in the store: `found`, or else a new one. */
static bool place(Merge *merge, const char *table, Json *row, int64_t found, Error *error) {
    bool ok = true;
    if (!found) {
        Json *unmarked = json_copy(row);
        json_remove(unmarked, "note");
        json_remove(unmarked, "starred");
        ok = record_numbered_row(merge->store, table, unmarked, &found, error);
        json_free(unmarked);
    }
    return ok && json_put(row, "id", json_integer(found), error) &&
           merge_marks(merge, table, row, error);
}

static bool merge_measurement(Merge *merge, Json *row, const Json *result, Error *error) {
    int64_t found;
    if (!json_put(row, "result", json_integer(id_of(result)), error) ||
        !store_integer(
            merge->store,
            "SELECT 1 FROM measurements WHERE result = :result AND text_hash = :text_hash",
            json_share(row), &found, error))
        return false;
    merge->added->measurements += !found;
    return found || record_row(merge->store, "measurements", row, NULL, error);
}

static bool is_usable_here(const Json *run) {
    KernelNames here = run_kernels(json_member_text(run, "precision", ""));
    return strcmp(json_member_text(run, "version", ""), PTQLENS_VERSION) == 0 &&
           strcmp(json_member_text(run, "kernel", ""), here.text) == 0;
}

/* A result of all rows takes the place of one from a sample. Its marks are merged as any are. */
static bool replace_sample(Merge *merge, const Json *result, Error *error) {
    if (json_member_integer(result, "sampled_rows") > 0)
        return true;
    Json *figures = json_copy(result);
    json_remove(figures, "id");
    json_remove(figures, "note");
    json_remove(figures, "starred");
    int64_t sampled = 0;
    bool ok = figures ? store_integer(merge->store,
                                      "SELECT sampled_rows FROM results"
                                      " WHERE run = :run AND layer = :layer AND scheme = :scheme",
                                      json_share(figures), &sampled, error)
                      : error_set(error, "out of memory");
    ok = ok && (!sampled || record_row(merge->store, "results", figures, NULL, error));
    merge->added->results += sampled > 0;
    json_free(figures);
    return ok;
}

static bool merge_result(Merge *merge, Json *result, const Json *run, Error *error) {
    Json *measurements =
        source_rows(merge, "SELECT * FROM measurements WHERE result = :id", result, error);
    int64_t found = 0;
    bool ok =
        measurements && json_put(result, "run", json_integer(id_of(run)), error) &&
        replace_sample(merge, result, error) &&
        store_integer(merge->store,
                      "UPDATE results SET predicted_kl = ifnull(predicted_kl, :predicted_kl),"
                      " measured_kl = ifnull(measured_kl, :measured_kl)"
                      " WHERE run = :run AND layer = :layer AND scheme = :scheme RETURNING id",
                      json_share(result), &found, error) &&
        place(merge, "results", result, found, error);
    merge->added->results += !found;
    merge->added->unusable += !found && !is_usable_here(run);
    for (size_t i = 0; ok && i < json_item_count(measurements); i++)
        ok = merge_measurement(merge, json_item(measurements, i), result, error);
    json_free(measurements);
    return ok;
}

/* What tells apart runs that began in the same second with the same settings. */
#define DETAILS(run)                                                                               \
    "ifnull((SELECT json_array(text_hash, layers) FROM evaluations WHERE run = " run "), '') ||"   \
    " ifnull((SELECT json_array(path, format, plan) FROM plans WHERE run = " run "), '')"

// clang-format off
/* What lets each run be found without reading the others of its model; it lasts for one merge.
 * `unmatched` has the store's own runs that no run of the source has turned out to be. */
static const char make_lookups[] =
    "CREATE INDEX runs_by_request ON runs (identity, kind, target, request);"
    "CREATE TEMP TABLE unmatched (identity TEXT, time TEXT, id INTEGER,"
    " PRIMARY KEY (identity, time, id)) WITHOUT ROWID;"
    "INSERT INTO unmatched SELECT identity, time, id FROM runs";
static const char drop_lookups[] = "DROP INDEX runs_by_request; DROP TABLE temp.unmatched";

#define SAME_SECOND "unmatched.identity = :identity AND unmatched.time = :time"

#define CANDIDATES                                                                                 \
    "SELECT runs.id, (SELECT count(*) FROM results WHERE run = runs.id"                            \
    "  AND layer || ' ' || scheme IN (SELECT value FROM json_each(:trials))) AS common"            \
    " FROM temp.unmatched CROSS JOIN runs ON runs.id = unmatched.id"                               \
    " CROSS JOIN run_summaries ON run = runs.id WHERE " SAME_SECOND                                \
    " AND kind = :kind AND model = :model AND target = :target AND request IS :request"            \
    " AND " DETAILS("runs.id") " = :details"

static const char describe_run[] =
    "SELECT *, " DETAILS(":id") " AS details,"
    " (SELECT json_group_array(layer || ' ' || scheme) FROM results WHERE run = :id) AS trials"
    " FROM runs WHERE id = :id";
static const char find_equal_run[] =
    CANDIDATES " AND result_count = json_array_length(:trials) AND common = result_count"
    " ORDER BY unmatched.id LIMIT 1";
static const char find_closest_run[] =
    CANDIDATES " AND (common OR NOT result_count OR :trials = '[]')"
    " ORDER BY common DESC, result_count, runs.id LIMIT 1";
// clang-format on

/* Runs have no id that holds across files. The same run has the same time, settings and details,
 * and results in common, though either copy may have gained or lost some. */
static bool match_run(Merge *merge, Json *run, int64_t *found, Error *error) {
    Json *rows = source_rows(merge, describe_run, run, error), *row = json_item(rows, 0);
    bool ok = rows && store_integer(merge->store, find_equal_run, json_share(row), found, error);
    if (ok && !*found)
        ok = store_integer(merge->store, find_closest_run, json_share(row), found, error);
    if (ok)
        ok = json_put(row, "id", json_integer(*found), error);
    if (ok)
        ok = store_integer(merge->store,
                           "DELETE FROM temp.unmatched WHERE " SAME_SECOND " AND id = :id",
                           json_share(row), NULL, error);
    json_free(rows);
    return ok;
}

static bool find_run(Merge *merge, Json *run, int64_t *found, Error *error) {
    if (strcmp(json_member_text(run, "kind", ""), "sweep") == 0) {
        Run sweep = {.row = run};
        bool ok = recall_run(merge->store, &sweep, error);
        *found = sweep.id;
        return ok;
    }
    if (!store_integer(merge->store, "SELECT 1 FROM temp.unmatched WHERE " SAME_SECOND " LIMIT 1",
                       json_share(run), found, error))
        return false;
    return !*found || match_run(merge, run, found, error);
}

static bool copy_detail(Merge *merge, const char *table, const Json *from, const Json *to,
                        Error *error) {
    char sql[64];
    text_format(sql, sizeof sql, "SELECT * FROM %s WHERE run = :id", table);
    Json *rows = source_rows(merge, sql, from, error), *row = json_item(rows, 0);
    bool ok = rows && (!row || (json_put(row, "run", json_integer(id_of(to)), error) &&
                                record_row(merge->store, table, row, NULL, error)));
    json_free(rows);
    return ok;
}

static bool merge_run(Merge *merge, Json *from, Error *error) {
    Json *results =
        source_rows(merge, "SELECT * FROM results WHERE run = :id ORDER BY id", from, error);
    Json *run = json_copy(from);
    int64_t found = 0;
    bool ok = results && find_run(merge, from, &found, error) &&
              place(merge, "runs", run, found, error) &&
              (found || (copy_detail(merge, "evaluations", from, run, error) &&
                         copy_detail(merge, "plans", from, run, error)));
    merge->added->runs += !found;
    for (size_t i = 0; ok && i < json_item_count(results); i++)
        ok = merge_result(merge, json_item(results, i), run, error);
    json_free(results);
    json_free(run);
    return ok;
}

bool history_merge(Store *store, Store *source, MergeCounts *added, Error *error) {
    *added = (MergeCounts){0};
    Merge merge = {store, source, added};
    if (!store_begin(store, error))
        return false;
    Json *runs = store_query(source, "SELECT * FROM runs ORDER BY id", NULL, error);
    bool ok = runs && store_execute(store, make_lookups, error);
    for (size_t i = 0; ok && i < json_item_count(runs); i++)
        ok = merge_run(&merge, json_item(runs, i), error);
    json_free(runs);
    return store_end(store, ok && store_execute(store, drop_lookups, error), error);
}
