#include "report/comparison.h"

#include <string.h>

#include "base/json.h"
#include "base/memory.h"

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

static bool differ(const json_t *a, const json_t *b, const char *key) {
    const json_t *first = json_object_get(a, key), *second = json_object_get(b, key);
    return first && second && !json_equal(first, second);
}

static bool add_warnings(json_t *warnings, const json_t *a, const json_t *b, Error *error) {
    static const char *const checks[][2] = {
        {"model_hash", "the checkpoints differ"},
        {"calibration_hash", "the calibration tokens differ"},
        {"sequential", "only one was calibrated in sequence"},
        {"seed", "the seeds differ, and with them the sampled labels"},
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (differ(a, b, checks[i][0]) && !json_push(warnings, json_string(checks[i][1]), error))
            return false;
    return !differ(json_object_get(a, "evaluation"), json_object_get(b, "evaluation"),
                   "text_hash") ||
           json_push(warnings, json_string("the held-out tokens differ"), error);
}

static json_t *totals(const json_t *entry, const char *side) {
    const json_t *plan = json_object_get(entry, "plan"), *result = json_object_get(entry, "result");
    return json_pack(
        "{ss sO sO sO sO? sO? sO? sO? sO? sO?}", "side", side, "id",
        result ? result : json_object_get(entry, "id"), "kind", json_object_get(entry, "kind"),
        "model", json_object_get(entry, "model"), "bits_per_weight",
        json_object_get(plan, "bits_per_weight"), "bytes", json_object_get(plan, "bytes"),
        "predicted_kl", json_object_get(plan, "predicted_kl"), "measured_kl",
        json_object_get(plan, "measured_kl"), "estimate", json_object_get(plan, "estimate"),
        "perplexity", json_object_get(json_object_get(entry, "evaluation"), "perplexity"));
}

/* {layer: {scheme: row}}, with the chosen row of each layer last. */
static json_t *index_rows(const json_t *entry, Error *error) {
    const json_t *rows =
        json_object_get(entry, json_object_get(entry, "plan") ? "plan_layers" : "results");
    json_t *index = json_object();
    bool ok = index || error_set(error, "out of memory");
    for (size_t i = 0; ok && i < 2 * json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i % json_array_size(rows));
        const char *layer = json_text_or(row, "layer", "");
        if (json_is_true(json_object_get(row, "starred")) == (i >= json_array_size(rows)))
            ok = (json_object_get(index, layer) || json_put(index, layer, json_object(), error)) &&
                 json_put(json_object_get(index, layer), json_text_or(row, "scheme", ""),
                          json_incref(row), error);
    }
    if (ok)
        return index;
    json_decref(index);
    return NULL;
}

static bool add_pair(json_t *rows, const char *layer, const json_t *a, const json_t *b,
                     Error *error) {
    bool changed = !a || !b || differ(a, b, "scheme");
    return json_push(
        rows, json_pack("{ss sb sO? sO?}", "layer", layer, "changed", changed, "a", a, "b", b),
        error);
}

/* Either side's {scheme: row} may be NULL. */
static bool pair_layer(json_t *rows, const char *layer, json_t *a, json_t *b, Error *error) {
    const char *scheme;
    json_t *row, *last_a = NULL, *last_b = NULL;
    size_t before = json_array_size(rows);
    json_object_foreach(b, scheme, row) last_b = row;
    json_object_foreach(a, scheme, row) {
        last_a = row;
        const json_t *twin = json_object_get(b, scheme);
        if (twin && !add_pair(rows, layer, row, twin, error))
            return false;
    }
    return json_array_size(rows) > before || add_pair(rows, layer, last_a, last_b, error);
}

json_t *compare_entries(const json_t *a, const json_t *b, Error *error) {
    json_t *first = index_rows(a, error), *second = index_rows(b, error), *schemes;
    json_t *result = json_pack("{s[] s[oo] s[]}", "warnings", "totals", totals(a, "A"),
                               totals(b, "B"), "layers");
    json_t *rows = json_object_get(result, "layers");
    bool ok = first && second && (result || error_set(error, "out of memory")) &&
              add_warnings(json_object_get(result, "warnings"), a, b, error);
    const char *layer;
    json_object_foreach(first, layer, schemes) ok =
        ok && pair_layer(rows, layer, schemes, json_object_get(second, layer), error);
    json_object_foreach(second, layer, schemes) ok =
        ok && (json_object_get(first, layer) || pair_layer(rows, layer, NULL, schemes, error));
    json_decref(first);
    json_decref(second);
    if (ok)
        return result;
    json_decref(result);
    return NULL;
}
