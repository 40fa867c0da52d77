#include "store/schema.h"

#include "base/memory.h"
#include "base/text.h"

enum { APPLICATION_ID = 0x5054514C /* "PTQL" */ };

#define SUMMARIZE_PLAN                                                                             \
    " UPDATE run_summaries SET bits_per_weight = new.plan ->> 'bits_per_weight',"                  \
    "  kl = iif(new.plan ->> 'estimate', NULL, new.plan ->> 'measured_kl'),"                       \
    "  layers = (SELECT json_group_array(key) FROM json_each(new.plan, '$.layers')"                \
    "            WHERE value != 'keep') WHERE run = new.run; "

/* Step i takes a file from user_version i to i + 1. A released step never changes. */
static const char *const migrations[] = {
    "CREATE TABLE counter (last_id INTEGER NOT NULL);"
    "INSERT INTO counter VALUES (0);"
    "CREATE TABLE runs ("
    "  id INTEGER PRIMARY KEY,"
    "  time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),"
    "  kind TEXT NOT NULL,"
    "  model TEXT NOT NULL,"
    "  model_hash TEXT NOT NULL,"
    "  calibration_files JSON TEXT,"
    "  field TEXT,"
    "  calibration_hash TEXT,"
    "  tokens INTEGER,"
    "  seq_len INTEGER,"
    "  bos TEXT,"
    "  seed INTEGER NOT NULL,"
    "  sequential BOOLEAN NOT NULL,"
    "  target TEXT NOT NULL,"
    "  identity TEXT NOT NULL,"
    "  version TEXT NOT NULL,"
    "  kernel TEXT NOT NULL,"
    "  threads INTEGER NOT NULL,"
    "  request JSON TEXT,"
    "  starred BOOLEAN NOT NULL DEFAULT 0,"
    "  note TEXT);"
    "CREATE INDEX runs_by_identity ON runs (identity);"
    "CREATE TABLE results ("
    "  id INTEGER PRIMARY KEY,"
    "  run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,"
    "  layer TEXT NOT NULL,"
    "  scheme TEXT NOT NULL,"
    "  bits_per_weight REAL NOT NULL,"
    "  bytes INTEGER NOT NULL,"
    "  weight_error REAL,"
    "  output_error REAL,"
    "  from_weights REAL,"
    "  from_activations REAL,"
    "  arithmetic TEXT,"
    "  headroom_bits REAL,"
    "  fold TEXT,"
    "  diagnosis TEXT,"
    "  predicted_kl REAL,"
    "  measured_kl REAL,"
    "  kurtosis REAL,"
    "  outlier_ratio REAL,"
    "  damping REAL,"
    "  factor_seconds REAL,"
    "  solve_seconds REAL,"
    "  starred BOOLEAN NOT NULL DEFAULT 0,"
    "  note TEXT,"
    "  UNIQUE (run, layer, scheme));"
    "CREATE INDEX starred_results ON results (run) WHERE starred;"
    "CREATE INDEX noted_results ON results (run) WHERE note IS NOT NULL;"
    "CREATE TABLE evaluations ("
    "  run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,"
    "  text_files JSON TEXT NOT NULL,"
    "  text_hash TEXT NOT NULL,"
    "  tokens INTEGER NOT NULL,"
    "  seq_len INTEGER NOT NULL,"
    "  layers JSON TEXT NOT NULL,"
    "  bits_per_weight REAL NOT NULL,"
    "  perplexity REAL,"
    "  base_perplexity REAL,"
    "  headroom_bits REAL,"
    "  kl REAL,"
    "  kl_stderr REAL,"
    "  estimate BOOLEAN NOT NULL,"
    "  top1_agreement REAL,"
    "  chain JSON TEXT NOT NULL);"
    "CREATE TABLE measurements ("
    "  result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,"
    "  text_files JSON TEXT NOT NULL,"
    "  text_hash TEXT NOT NULL,"
    "  tokens INTEGER NOT NULL,"
    "  kl REAL NOT NULL,"
    "  kl_stderr REAL,"
    "  chain JSON TEXT NOT NULL,"
    "  UNIQUE (result, text_hash));"
    "CREATE TABLE plans ("
    "  run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,"
    "  path TEXT,"
    "  format TEXT,"
    "  bytes INTEGER,"
    "  old_packing BOOLEAN,"
    "  plan JSON TEXT NOT NULL);"

    /* What lists and filters need, so that they never read all results or plans. */
    "CREATE TABLE run_summaries ("
    "  run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,"
    "  result_count INTEGER NOT NULL DEFAULT 0,"
    "  bits_per_weight REAL,"
    "  kl REAL,"
    "  layers JSON TEXT NOT NULL DEFAULT '[]');"
    "CREATE TRIGGER summarize_run AFTER INSERT ON runs BEGIN"
    "  INSERT INTO run_summaries (run) VALUES (new.id); END;"
    "CREATE TRIGGER summarize_result AFTER INSERT ON results BEGIN"
    "  UPDATE run_summaries SET result_count = result_count + 1,"
    "    layers = iif(instr(layers, json_quote(new.layer)), layers,"
    "                 json_insert(layers, '$[#]', new.layer)) WHERE run = new.run; END;"
    "CREATE TRIGGER summarize_plan AFTER INSERT ON plans BEGIN" SUMMARIZE_PLAN "END;"
    "CREATE TRIGGER summarize_draft AFTER UPDATE ON plans BEGIN" SUMMARIZE_PLAN "END;"

    "CREATE VIEW run_list AS SELECT id, time, kind, model, result_count, bits_per_weight, kl,"
    "  starred + (SELECT count(*) FROM results WHERE results.run = runs.id AND results.starred)"
    "  AS stars, note FROM runs JOIN run_summaries ON run_summaries.run = runs.id;"
    "CREATE VIEW trials AS SELECT results.*, time, kind, model, model_hash, calibration_hash,"
    "  tokens, seq_len, seed, sequential FROM results JOIN runs ON runs.id = run;"
    "CREATE VIEW model_scores AS SELECT evaluations.*, time, model, model_hash, calibration_hash,"
    "  sequential, note FROM evaluations JOIN runs ON runs.id = run;"
    "CREATE VIEW plan_layers AS SELECT run, key AS layer, value AS scheme"
    "  FROM plans, json_each(plan, '$.layers');",

    "ALTER TABLE runs ADD COLUMN effort TEXT;"
    /* These three are an audited file's. */
    "ALTER TABLE evaluations ADD COLUMN file_bytes INTEGER;"
    "ALTER TABLE evaluations ADD COLUMN tensor_bytes INTEGER;"
    "ALTER TABLE evaluations ADD COLUMN layer_sizes JSON TEXT;"
    "ALTER TABLE results ADD COLUMN expert_tokens INTEGER;"
    "ALTER TABLE evaluations ADD COLUMN routing_changed REAL;"
    /* Each result reads its run's list of layers, so a long list gives way to 'null', for good. */
    "DROP TRIGGER summarize_result;"
    "CREATE TRIGGER summarize_result AFTER INSERT ON results BEGIN"
    "  UPDATE run_summaries SET result_count = result_count + 1, layers = CASE"
    "    WHEN length(layers) > 32768 THEN 'null'"
    "    WHEN instr(layers, json_quote(new.layer)) THEN layers"
    "    ELSE json_insert(layers, '$[#]', new.layer) END WHERE run = new.run; END;"
    "ALTER TABLE runs ADD COLUMN chat TEXT;"
    "ALTER TABLE runs ADD COLUMN chat_date TEXT;"
    "ALTER TABLE measurements ADD COLUMN assistant_tokens INTEGER;"
    "ALTER TABLE evaluations ADD COLUMN assistant_tokens INTEGER;"
    "ALTER TABLE evaluations ADD COLUMN kl_median REAL;"
    "ALTER TABLE evaluations ADD COLUMN kl_p99 REAL;"
    "ALTER TABLE evaluations ADD COLUMN kl_p999 REAL;"
    "ALTER TABLE evaluations ADD COLUMN by_file JSON TEXT;"
    "ALTER TABLE evaluations ADD COLUMN worst_tokens JSON TEXT;",

    "ALTER TABLE runs ADD COLUMN precision TEXT NOT NULL DEFAULT 'f32';"
    "ALTER TABLE results ADD COLUMN sampled_rows INTEGER NOT NULL DEFAULT 0;"
    "DROP VIEW trials;"
    "CREATE VIEW trials AS SELECT results.*, time, kind, model, model_hash, calibration_hash,"
    "  tokens, seq_len, seed, sequential, precision FROM results JOIN runs ON runs.id = run;"
    "DROP VIEW model_scores;"
    "CREATE VIEW model_scores AS SELECT evaluations.*, time, model, model_hash, calibration_hash,"
    "  sequential, note, precision FROM evaluations JOIN runs ON runs.id = run;",
};

size_t schema_latest(void) {
    return COUNT_OF(migrations);
}

bool schema_read_version(Store *store, size_t *version, Error *error) {
    Json *rows = store_query(store,
                             "SELECT *, (SELECT count(*) FROM sqlite_schema) AS objects"
                             " FROM pragma_application_id, pragma_user_version",
                             NULL, error);
    if (!rows)
        return false;
    const Json *row = json_item(rows, 0);
    long long owner = json_member_integer(row, "application_id"),
              found = json_member_integer(row, "user_version"),
              objects = json_member_integer(row, "objects");
    json_free(rows);
    *version = (size_t)found;
    if (owner != APPLICATION_ID && (owner != 0 || found != 0 || objects != 0))
        return error_set(error, "%s: this database is not a ptqlens history", store->path.text);
    if (*version > COUNT_OF(migrations))
        return error_set(error, "%s: this history (format %lld) comes from a newer ptqlens",
                         store->path.text, found);
    return true;
}

bool schema_migrate(Store *store, Error *error) {
    size_t version;
    if (!store_begin(store, error))
        return false;
    /* Read again under the lock: another program may have come first. */
    bool ok = schema_read_version(store, &version, error);
    for (; ok && version < COUNT_OF(migrations); version++) {
        char stamp[96];
        text_format(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %zu",
                    APPLICATION_ID, version + 1);
        ok = store_execute(store, migrations[version], error) && store_execute(store, stamp, error);
    }
    return store_end(store, ok, error);
}
