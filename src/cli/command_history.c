#include "base/json.h"
#include "cli/commands.h"
#include "plan/plan_file.h"
#include "report/columns.h"
#include "report/explain.h"
#include "report/plan_report.h"
#include "store/history.h"

bool command_history_list(const Arguments *arguments, Console *console, Error *error) {
    Store *store = store_open(arguments->study.database, error);
    json_t *runs = store ? history_runs(store, error) : NULL, *result = json_object();
    bool ok = runs && json_put(result, "runs", runs, error);
    if (ok)
        console_print_table(console, result, "runs", run_columns);
    json_decref(result);
    store_close(store);
    return ok;
}

static void print_files(const char *title, const json_t *files) {
    if (json_is_array(files) && json_array_size(files) == 0)
        console_line("%s: the bundled text", title);
    for (size_t i = 0; i < json_array_size(files); i++)
        console_line("%s: %s", title, json_string_value(json_array_get(files, i)));
}

static void print_entry(const json_t *entry) {
    const json_t *results = json_object_get(entry, "results");
    const json_t *evaluation = json_object_get(entry, "evaluation");
    table_write_fields(stdout, run_detail_columns, entry);
    print_files("calibrated on", json_object_get(entry, "calibration_files"));
    print_files("evaluated on", json_object_get(evaluation, "text_files"));
    putchar('\n');
    if (evaluation) {
        table_write_fields(stdout, evaluation_columns + 1, evaluation);
        explain_chain(stdout, json_object_get(evaluation, "chain"));
        layers_write_counts(stdout, json_object_get(evaluation, "layers"));
    }
    if (json_object_get(entry, "plan"))
        plan_write_text(stdout, json_object_get(entry, "plan"));
    if (json_array_size(results) > 0)
        table_write_text(stdout, result_columns, results);
    explain_results(stdout, results);
}

bool command_history_show(const Arguments *arguments, Console *console, Error *error) {
    size_t id;
    if (!parse_count(arguments->operands.words[0], "ID", 0, INT64_MAX, &id, error))
        return false;
    Store *store = store_open(arguments->study.database, error);
    json_t *entry = store ? history_entry(store, (int64_t)id, error) : NULL;
    store_close(store);
    if (!entry)
        return false;
    const json_t *plan = json_object_get(entry, "plan");
    if (arguments->output && !(plan ? plan_file_write(plan, arguments->output, error)
                                    : error_set(error, "entry %zu has no plan to save", id))) {
        json_decref(entry);
        return false;
    }
    json_t *evaluations = json_pack("[O]", json_object_get(entry, "evaluation"));
    if (!console_print_data(console, entry, evaluations ? evaluation_columns : result_columns,
                            evaluations ? evaluations : json_object_get(entry, "results")))
        print_entry(entry);
    json_decref(evaluations);
    json_decref(entry);
    return true;
}
