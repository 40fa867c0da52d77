#include "export/llama_cpp_imatrix.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "calibrate/routed.h"
#include "convert/gguf_writer.h"
#include "format/tensor.h"
#include "model/gguf_layout.h"

/* The experts of a stack are its rows. */
static void describe_sums(GgufWriter *gguf, const char *tensor, size_t columns, size_t depth) {
    char name[2 * GGUF_NAME];
    TensorEntry sums =
        gguf_vector_entry(text_format(name, sizeof name, "%s.in_sum2", tensor), depth * columns);
    TensorEntry counts =
        gguf_vector_entry(text_format(name, sizeof name, "%s.counts", tensor), depth);
    sums.columns = columns;
    counts.columns = 1;
    sums.rows = counts.rows = depth > 1 ? depth : 0;
    gguf_describe(gguf, &sums);
    gguf_describe(gguf, &counts);
}

static bool begins_entry(const Model *model, size_t index) {
    return model_has_input(model, index) && model->layers[index].expert == 0;
}

/* A tied table is described under its own name, with the input of the head. */
static void write_header(GgufWriter *gguf, const Model *model, const Windows *windows) {
    enum { KEYS = 4 };
    size_t entries = model->tied_copy != NULL;
    for (size_t i = 0; i < model->layer_count; i++)
        entries += begins_entry(model, i);
    char tensor[GGUF_NAME], text[2 * GGUF_NAME];
    gguf_start(gguf, KEYS, 2 * entries);
    gguf_put_text(gguf, "general.type", "imatrix");
    /* This ends up in the quantized model, so it names the tokens and none of the user's paths. */
    gguf_put_array(gguf, "imatrix.datasets", PUT_STRING, 1);
    gguf_put_string(gguf, text_format(text, sizeof text, "ptqlens %s", windows->hash.text));
    gguf_put_count(gguf, "imatrix.chunk_count", windows->count);
    gguf_put_count(gguf, "imatrix.chunk_size", windows->length);
    for (size_t i = 0; i < model->layer_count; i++) {
        const Layer *layer = &model->layers[i];
        if (!begins_entry(model, i))
            continue;
        gguf_layer_name(model, i, tensor);
        describe_sums(gguf, tensor, layer->columns, gguf_stack_depth(model, layer));
    }
    if (model->tied_copy)
        describe_sums(gguf, GGUF_HEAD, model->layers[model->head_layer].columns, 1);
}

static bool sum_squares(Calibration *calibration, size_t index, float tokens, float *sums,
                        const Progress *progress, Error *error) {
    const Model *model = calibration->stream.model;
    const Layer *layer = &model->layers[index];
    size_t n = layer->columns;
    Input *input = calibration_input(calibration, index, progress, error);
    if (!input)
        return false;
    for (size_t c = 0; c < n; c++)
        sums[c] = input->diagonal[gguf_source_column(model, layer->slot, c)] * tokens;
    input_release(input);
    return floats_find_not_finite(sums, n) == n ||
           error_set(error, "%s: the squares of its inputs overflow", layer->name);
}

/* An expert that no token reaches counts one, or llama-quantize would drop what its H has from all
 * tokens. */
static bool write_sums(GgufWriter *gguf, Calibration *calibration, size_t first,
                       const Progress *progress, Error *error) {
    const Layer *layer = &calibration->stream.model->layers[first];
    size_t n = layer->columns, depth = gguf_stack_depth(calibration->stream.model, layer);
    size_t tokens[EXPERT_LIMIT] = {calibration_tokens(calibration, first)};
    float counts[EXPERT_LIMIT];
    if (layer_is_expert(layer) &&
        !routed_counts(&calibration->stream, layer->stage, tokens, progress, error))
        return false;
    AUTO_FREE float *sums = memory_floats(depth, n, error);
    if (!sums)
        return false;
    for (size_t i = 0; i < depth; i++) {
        counts[i] = (float)size_max(tokens[i], 1);
        if (!progress_poll(progress, error))
            return false;
        if (!sum_squares(calibration, first + i, counts[i], sums + i * n, progress, error))
            return false;
    }
    gguf_put_vector(gguf, sums, depth * n);
    gguf_put_vector(gguf, counts, depth);
    return true;
}

bool imatrix_write(FILE *stream, Calibration *calibration, const Progress *progress, Error *error) {
    const Model *model = calibration->stream.model;
    GgufWriter gguf = {.stream = stream};
    write_header(&gguf, model, calibration->stream.windows);
    for (size_t i = 0; i < model->layer_count; i++)
        if (begins_entry(model, i) && !write_sums(&gguf, calibration, i, progress, error))
            return false;
    return !model->tied_copy || write_sums(&gguf, calibration, model->head_layer, progress, error);
}
