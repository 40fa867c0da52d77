/* Where a layer's error comes from. */
#include <gsl/gsl_sort_float.h>
#include <stdlib.h>

#include "base/memory.h"
#include "forward/embed.h"
#include "inspect/inspect.h"
#include "study/study_private.h"

static void normalize(float *shares, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += shares[i];
    for (size_t i = 0; total > 0 && i < count; i++)
        shares[i] = (float)(shares[i] / total);
}

/* Adds what rounding each input channel costs: its mean squared change times ‖Ŵ column‖². */
static bool add_activation_terms(PreparedLayer *prepared, const QuantizedLayer *quantized,
                                 float *by_input, const Progress *progress, Error *error) {
    size_t columns = prepared->layer->columns;
    size_t tokens = prepared_layer_tokens(prepared);
    AUTO_FREE float *owned = NULL;
    const float *x = prepared_layer_activations(prepared, &owned, progress, error);
    AUTO_FREE float *rounded = x ? memory_new(2 * columns, sizeof *rounded, error) : NULL;
    if (!rounded)
        return false;
    float *changes = rounded + columns;
    for (size_t t = 0; t < tokens; t++, x += columns) {
        ptq_activation_round(&quantized->grid, x, 1, prepared->divisors, rounded);
        for (size_t c = 0; c < columns; c++) {
            float change = rounded[c] - x[c] / (prepared->divisors ? prepared->divisors[c] : 1);
            changes[c] += change * change / (float)tokens;
        }
    }
    for (size_t i = 0; i < prepared->layer->rows * columns; i += columns)
        for (size_t c = 0; c < columns; c++)
            by_input[c] +=
                changes[c] * quantized->result.values[i + c] * quantized->result.values[i + c];
    return true;
}

/* Turns the quantized values into their changes. */
static void add_weight_terms(ErrorDetail *detail, const PreparedLayer *prepared, float *values,
                             float *by_input) {
    const Layer *layer = prepared->layer;
    size_t n = layer->columns;
    const float *h = prepared->h ? prepared->h : prepared->input ? prepared->input->h : NULL;
    heat_map_begin(&detail->map, layer);
    for (size_t row = 0; row < layer->rows; row++) {
        float *change = values + row * n;
        for (size_t c = 0; c < n; c++) {
            change[c] -= prepared->values[row * n + c];
            by_input[c] += change[c] * change[c] * (h ? h[ptq_lower_index(c, c)] : 1);
        }
        heat_map_add_row(&detail->map, layer, row, change);
    }
}

/* A table's two effects weigh as they do in output_error. */
static void split_table_error(const PreparedLayer *prepared, const Measurement *m, float *by_output,
                              float *by_input) {
    size_t rows = prepared->layer->rows, columns = prepared->layer->columns;
    double head = prepared->input ? m->from_weights - m->weight_error : 0;
    double look_ups = sum_doubles(m->entry_errors, rows);
    double scale = look_ups > 0 ? (m->output_error - head) / look_ups : 0;
    for (size_t row = 0; row < rows; row++)
        by_output[row] = (float)(head * by_output[row] + scale * m->entry_errors[row]);
    for (size_t c = 0; c < columns; c++)
        by_input[c] = (float)(head * by_input[c] + scale * m->channel_errors[c]);
}

static void list_worst_rows(ErrorDetail *detail, const Study *study, const Layer *layer) {
    const Windows *windows = &study->calibration_text.windows;
    size_t rows[LISTED_ROWS];
    detail->worst_count = size_min(LISTED_ROWS, layer->rows);
    gsl_sort_float_largest_index(rows, detail->worst_count, detail->by_output, 1, layer->rows);
    for (size_t i = 0; i < detail->worst_count; i++) {
        WorstRow *worst = &detail->worst[i];
        *worst = (WorstRow){.row = rows[i], .share = detail->by_output[rows[i]]};
        for (size_t t = 0; layer_is_table(layer) && t < windows_tokens(windows); t++)
            worst->count += embed_row(layer, windows->ids, windows->length, t) == rows[i];
        if (study->tokenizer && (layer->role == ROLE_TOKENS || layer->role == ROLE_HEAD))
            tokenizer_decode(study->tokenizer, &(int32_t){(int32_t)rows[i]}, 1, worst->text,
                             sizeof worst->text);
    }
}

static bool split_error(ErrorDetail *detail, PreparedLayer *prepared, const Measurement *m,
                        const Progress *progress, Error *error) {
    const Layer *layer = prepared->layer;
    const QuantizedLayer *quantized = m->quantized;
    float *by_output = detail->shares, *by_input = by_output + layer->rows;
    *detail = (ErrorDetail){.rows = layer->rows,
                            .columns = layer->columns,
                            .by_output = by_output,
                            .by_input = by_input};
    if (ptq_scheme_rounds_activations(&quantized->scheme) && !layer_is_table(layer) &&
        !add_activation_terms(prepared, quantized, by_input, progress, error))
        return false;
    add_weight_terms(detail, prepared, quantized->result.values, by_input);
    const double *row_errors =
        m->output_errors ? m->output_errors : quantized->result.row_weight_error;
    for (size_t row = 0; row < layer->rows; row++)
        by_output[row] = (float)row_errors[row];
    normalize(by_output, layer->rows);
    normalize(by_input, layer->columns);
    if (m->entry_errors) {
        split_table_error(prepared, m, by_output, by_input);
        normalize(by_output, layer->rows);
        normalize(by_input, layer->columns);
    }
    return true;
}

ErrorDetail *study_error_detail(Study *study, size_t index, const PtqScheme *scheme,
                                const Progress *progress, Error *error) {
    PreparedLayer *prepared =
        layer_session_prepared(study, &study->front, index, scheme, true, progress, error);
    if (!prepared)
        return NULL;
    const Layer *layer = prepared->layer;
    ErrorDetail *detail =
        memory_new(1, sizeof *detail + (layer->rows + layer->columns) * sizeof(float), error);
    Measurement measurement = {0};
    bool ok = detail &&
              measure_layer(&measurement, prepared, scheme, PTQ_WANT_VALUES, progress, error) &&
              split_error(detail, prepared, &measurement, progress, error);
    measurement_free(&measurement);
    if (!ok) {
        free(detail);
        return NULL;
    }
    list_worst_rows(detail, study, layer);
    return detail;
}
