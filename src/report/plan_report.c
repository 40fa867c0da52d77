#include "report/plan_report.h"

#include <string.h>

#include "base/text.h"
#include "report/columns.h"

json_t *plan_rows(const json_t *plan) {
    json_t *rows = json_array(), *scheme;
    const char *layer;
    json_object_foreach(json_object_get(plan, "layers"), layer, scheme) {
        if (json_array_append_new(rows, json_pack("{ss sO}", "layer", layer, "scheme", scheme)) !=
            0) {
            json_decref(rows);
            return NULL;
        }
    }
    return rows;
}

/* The next scheme after `previous` in natural order, with its count; NULL after the last. */
static const char *next_scheme(json_t *layers, const char *previous, size_t *count) {
    const char *next = NULL, *layer;
    json_t *value;
    json_object_foreach(layers, layer, value) {
        const char *scheme = json_string_value(value);
        if (!scheme || strverscmp(scheme, previous) <= 0)
            continue;
        int order = next ? strverscmp(scheme, next) : -1;
        if (order < 0) {
            next = scheme;
            *count = 0;
        }
        *count += order <= 0;
    }
    return next;
}

/* How many of {name: scheme} take each scheme. */
static void layers_write_counts(FILE *out, json_t *layers) {
    size_t count = 0;
    Cell cell;
    for (const char *scheme = ""; (scheme = next_scheme(layers, scheme, &count));)
        fprintf(out, "%5zu x %s\n", count, text_printable(cell.text, sizeof cell.text, scheme));
}

void plan_write_text(FILE *out, const json_t *plan) {
    table_write_fields(out, plan_columns, plan);
    fputc('\n', out);
    layers_write_counts(out, json_object_get(plan, "layers"));
    fputc('\n', out);
}
