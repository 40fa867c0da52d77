/* A block format is stored as GGUF has it. Any other has its global scale, scales, zeros and codes;
 * codes of at most four bits lie two to a byte. */
#include "ptq/stored.h"

#include <stdlib.h>
#include <string.h>

#include "formats/methods.h"
#include "solver/weights.h"
#include "support.h"

typedef struct {
    size_t scale_rows, group; /* `group` is the columns that share a scale */
    size_t scale_columns, row_bytes;
    size_t zeros, codes, size; /* places in bytes */
    bool has_nibbles;
} Layout;

static Layout layout_of(const PtqScheme *scheme, size_t rows, size_t columns) {
    PtqGranularity by = scheme->granularity;
    Layout layout = {.scale_rows = by == PTQ_TENSOR || by == PTQ_COLUMN ? 1 : rows,
                     .group = by == PTQ_GROUP    ? scheme->group
                              : by == PTQ_SQUARE ? PTQ_FP8_BLOCK
                              : by == PTQ_COLUMN ? 1
                                                 : columns,
                     .has_nibbles = scheme->bits <= 4};
    layout.scale_columns = ptq_pieces(columns, layout.group);
    layout.row_bytes = layout.has_nibbles ? ptq_pieces(columns, 2) : columns;
    layout.zeros = (1 + layout.scale_rows * layout.scale_columns) * sizeof(float);
    layout.codes = layout.zeros + layout.scale_rows * layout.scale_columns;
    layout.size = layout.codes + rows * layout.row_bytes;
    return layout;
}

size_t ptq_stored_size(const PtqScheme *scheme, size_t rows, size_t columns) {
    return ptq_scheme_has_blocks(scheme) ? rows * ptq_code_bytes(scheme, columns)
                                         : layout_of(scheme, rows, columns).size;
}

void ptq_result_store(const PtqResult *result, const PtqScheme *scheme, size_t rows, size_t columns,
                      void *bytes) {
    if (ptq_scheme_has_blocks(scheme)) {
        memcpy(bytes, result->codes, ptq_stored_size(scheme, rows, columns));
        return;
    }
    Layout layout = layout_of(scheme, rows, columns);
    size_t scales = layout.scale_rows * layout.scale_columns;
    *(float *)bytes = result->global_scale;
    memcpy((float *)bytes + 1, result->scales, scales * sizeof(float));
    memcpy((uint8_t *)bytes + layout.zeros, result->zeros, scales);
    for (size_t r = 0; r < rows; r++) {
        const uint8_t *codes = result->codes + r * columns;
        uint8_t *out = (uint8_t *)bytes + layout.codes + r * layout.row_bytes;
        if (!layout.has_nibbles)
            memcpy(out, codes, columns);
        for (size_t c = 0; layout.has_nibbles && c < columns; c += 2)
            out[c / 2] = (uint8_t)(codes[c] | (c + 1 < columns ? codes[c + 1] << 4 : 0));
    }
}

static void restore_grid_rows(PtqResult *result, const PtqScheme *scheme, const PtqWeights *weights,
                              Layout layout, const uint8_t *stored) {
    const PtqFloatType *element = ptq_scheme_weight_format(scheme)->element;
    float levels[UINT8_MAX + 1];
    for (uint32_t code = 0; code <= UINT8_MAX; code++)
        levels[code] = element ? ptq_float_decode(element, code) : (float)code;
    size_t columns = weights->columns;
#pragma omp parallel for
    for (size_t r = 0; r < weights->rows; r++) {
        const uint8_t *row = stored + r * layout.row_bytes;
        size_t grid = layout.scale_rows > 1 ? r * layout.scale_columns : 0;
        for (size_t first = 0; first < columns; first += layout.group, grid++)
            for (size_t c = first; c < ptq_min(first + layout.group, columns); c++) {
                uint8_t code = layout.has_nibbles ? row[c / 2] >> c % 2 * 4 & 15 : row[c];
                if (result->codes)
                    result->codes[r * columns + c] = code;
                if (result->values)
                    result->values[r * columns + c] =
                        result->scales[grid] * (levels[code] - (float)result->zeros[grid]);
            }
    }
}

static PtqStatus restore(PtqResult *result, const PtqScheme *scheme, const PtqWeights *weights,
                         const uint8_t *bytes) {
    size_t rows = weights->rows, columns = weights->columns;
    if (ptq_scheme_has_blocks(scheme)) {
        if (result->codes)
            memcpy(result->codes, bytes, ptq_stored_size(scheme, rows, columns));
        if (result->values)
            ptq_format_decode(scheme->format, bytes, rows * columns / scheme->format->block,
                              result->values);
        return PTQ_OK;
    }
    Layout layout = layout_of(scheme, rows, columns);
    size_t scales = layout.scale_rows * layout.scale_columns;
    if (!ptq_result_add_scales(result, layout.scale_rows, layout.scale_columns, false))
        return PTQ_NO_MEMORY;
    memcpy(&result->global_scale, bytes, sizeof(float));
    memcpy(result->scales, bytes + sizeof(float), scales * sizeof(float));
    memcpy(result->zeros, bytes + layout.zeros, scales);
    restore_grid_rows(result, scheme, weights, layout, bytes + layout.codes);
    return PTQ_OK;
}

PtqStatus ptq_result_restore(PtqResult *result, const PtqScheme *scheme, const PtqWeights *weights,
                             unsigned want, const void *bytes) {
    PtqStatus status = ptq_result_begin(result, weights, scheme, want | PTQ_SKIP_OUTPUT_ERROR);
    if (status == PTQ_OK)
        status = restore(result, scheme, weights, bytes);
    if (status != PTQ_OK)
        ptq_result_free(result);
    return status;
}
