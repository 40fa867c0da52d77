#include "report/comparison.h"

#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "report/changes.h"
#include "report/command.h"
#include "report/folding.h"
#include "report/recorded_model.h"

const Column comparison_columns[] = {
    {"layer", "layer", CELL_TEXT},
    {"changed", NULL, CELL_TEXT},
    {"a.scheme", "scheme A", CELL_TEXT},
    {"b.scheme", "scheme B", CELL_TEXT},
    {"a.bits_per_weight", NULL, CELL_FIXED},
    {"b.bits_per_weight", NULL, CELL_FIXED},
    {"a.output_error", "SQNR A", CELL_SQNR},
    {"b.output_error", "SQNR B", CELL_SQNR},
    {"a.predicted_kl", "predicted A", CELL_KL},
    {"b.predicted_kl", "predicted B", CELL_KL},
    {"a.measured_kl", "measured A", CELL_KL},
    {"b.measured_kl", "measured B", CELL_KL},
    {"a.estimate", NULL, CELL_TEXT},
    {"b.estimate", NULL, CELL_TEXT},
    {0},
};

const Column totals_columns[] = {
    {"side", "", CELL_TEXT},
    {"id", "id", CELL_COUNT},
    {"kind", "kind", CELL_TEXT},
    {"model", "model", CELL_TEXT},
    {"bits_per_weight", "bits/w", CELL_FIXED},
    {"bytes", "size", CELL_BYTES},
    {"predicted_kl", "predicted KL", CELL_KL},
    {"measured_kl", "measured KL", CELL_KL},
    {"perplexity", "perplexity", CELL_FIXED},
    {0},
};

static bool differ(const Json *a, const Json *b, const char *key) {
    return json_has_member(a, key) && json_has_member(b, key) &&
           !json_equal(json_member(a, key), json_member(b, key));
}

static const char *held_out_hash(const Json *entry) {
    const Json *of_plan = json_member(json_member(entry, "plan"), "held_out");
    const char *source = json_member(entry, "measured_by") ? "measured_by" : "evaluation";
    return json_member_text(json_member(entry, source), "text_hash",
                            json_member_text(of_plan, "hash", NULL));
}

static bool scores_second_halves(const Json *entry) {
    return strcmp(entry_option(entry, "--positions", ""), "second-half") == 0;
}

static bool held_out_differs(const Json *a, const Json *b) {
    const char *first = held_out_hash(a), *second = held_out_hash(b);
    return first && second &&
           (strcmp(first, second) != 0 || scores_second_halves(a) != scores_second_halves(b));
}

static bool add_warnings(Json *warnings, const Json *a, const Json *b, Error *error) {
    static const char *const checks[][2] = {
        {"model_hash", "the checkpoints differ"},
        {"calibration_hash", "the calibration tokens differ"},
        {"sequential", "only one was calibrated in sequence"},
        {"precision", "only one was calibrated in BF16"},
        {"seed", "the seeds differ, and with them the sampled labels"},
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (differ(a, b, checks[i][0]) && !json_push(warnings, json_text(checks[i][1]), error))
            return false;
    return !held_out_differs(a, b) ||
           json_push(warnings, json_text("the held-out tokens differ"), error);
}

static Json *totals(const Json *entry, const char *side) {
    const Json *plan = json_member(entry, "plan"), *result = json_member(entry, "result");
    const Json *whole = plan ? plan : json_member(entry, "evaluation"); /* an audit has no plan */
    return JSON_OBJECT(
        {"side", json_text(side)}, {"id", json_share(result ? result : json_member(entry, "id"))},
        {"kind", json_share(json_member(entry, "kind"))},
        {"model", json_share(json_member(entry, "model"))},
        {"bits_per_weight", json_share(json_member(whole, "bits_per_weight"))},
        {"bytes", json_share(json_member(whole, plan ? "bytes" : "tensor_bytes"))},
        {"predicted_kl", json_share(json_member(plan, "predicted_kl"))},
        {"measured_kl", json_share(entry_measured_kl(entry))},
        {"estimate", json_share(json_member(plan, "estimate"))},
        {"perplexity", json_share(json_member(json_member(entry, "evaluation"), "perplexity"))});
}

/* {layer: {scheme: row}}, with the chosen row of each layer last. */
static Json *index_rows(const Json *entry, Error *error) {
    Json *rows = entry_is_whole_model(entry) ? entry_layers(entry, error)
                                             : json_share(json_member(entry, "results"));
    Json *index = json_new_object();
    bool ok = (rows && index) || error_set(error, "out of memory");
    for (size_t i = 0; ok && i < 2 * json_item_count(rows); i++) {
        Json *row = json_item(rows, i % json_item_count(rows));
        const char *layer = json_member_text(row, "layer", "");
        if (json_as_flag(json_member(row, "starred")) == (i >= json_item_count(rows)))
            ok = (json_member(index, layer) || json_put(index, layer, json_new_object(), error)) &&
                 json_put(json_member(index, layer), json_member_text(row, "scheme", ""),
                          json_share(row), error);
    }
    json_free(rows);
    if (ok)
        return index;
    json_free(index);
    return NULL;
}

static bool add_pair(Json *rows, const char *layer, const Json *a, const Json *b, Error *error) {
    bool changed = !a || !b || differ(a, b, "scheme");
    return json_push(rows,
                     JSON_OBJECT({"layer", json_text(layer)}, {"changed", json_flag(changed)},
                                 {"a", json_share(a)}, {"b", json_share(b)}),
                     error);
}

/* Either side's {scheme: row} may be NULL. */
static bool pair_layer(Json *rows, const char *layer, Json *a, Json *b, Error *error) {
    const char *scheme;
    Json *row, *last_a = NULL, *last_b = NULL;
    size_t before = json_item_count(rows);
    JSON_FOR_EACH(b, scheme, row) last_b = row;
    JSON_FOR_EACH(a, scheme, row) {
        last_a = row;
        const Json *twin = json_member(b, scheme);
        if (twin && !add_pair(rows, layer, row, twin, error))
            return false;
    }
    return json_item_count(rows) > before || add_pair(rows, layer, last_a, last_b, error);
}

static bool add_changes(Json *comparison, const Json *a, const Json *b, Error *error) {
    if (!entry_is_whole_model(a) || !entry_is_whole_model(b))
        return true;
    Json *changes =
        changes_summarize(json_member(comparison, "layers"), json_member(comparison, "totals"),
                          !held_out_differs(a, b), error);
    return changes && json_put(comparison, "changes", changes, error);
}

Json *compare_entries(Json *a, Json *b, Error *error) {
    if (!entry_fill_sizes(a, error) || !entry_fill_sizes(b, error))
        return NULL;
    Json *first = index_rows(a, error), *second = index_rows(b, error), *schemes;
    Json *result = JSON_OBJECT({"warnings", json_new_array()},
                               {"totals", JSON_ARRAY(totals(a, "A"), totals(b, "B"))},
                               {"layers", json_new_array()});
    Json *rows = json_member(result, "layers");
    bool ok = first && second && (result || error_set(error, "out of memory")) &&
              add_warnings(json_member(result, "warnings"), a, b, error);
    const char *layer;
    JSON_FOR_EACH(first, layer, schemes)
    ok = ok && pair_layer(rows, layer, schemes, json_member(second, layer), error);
    JSON_FOR_EACH(second, layer, schemes)
    ok = ok && (json_member(first, layer) || pair_layer(rows, layer, NULL, schemes, error));
    ok = ok && add_changes(result, a, b, error);
    json_free(first);
    json_free(second);
    if (ok)
        return result;
    json_free(result);
    return NULL;
}
