#include "model/embed.h"

#include <stdlib.h>

#include "base/memory.h"
#include "format/tensor.h"
#include "model/pointwise.h"

bool embed_table(const Layer *table, const int32_t *ids, size_t tokens, size_t length, float *out,
                 Error *error) {
    size_t width = table->columns;
    for (size_t t = 0; t < tokens; t++)
        if (!tensor_read_rows(table->weight, embed_row(table, ids, length, t), 1, out + t * width,
                              error))
            return false;
    return true;
}

bool embed(const Model *model, const int32_t *ids, size_t tokens, size_t length, float *out,
           Error *error) {
    if (!embed_table(&model->layers[model->tokens_layer], ids, tokens, length, out, error))
        return false;
    if (model->positions_layer == NO_LAYER)
        return true;
    size_t size = length * model->architecture.width;
    float *positions = memory_floats(size, 1, error);
    bool ok = positions && embed_table(&model->layers[model->positions_layer], ids, length, length,
                                       positions, error);
    for (size_t window = 0; ok && window < tokens / length; window++)
        add_row(out + window * size, positions, size, out + window * size);
    free(positions);
    return ok;
}
