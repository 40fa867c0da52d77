#include "checkpoint.h"

#include <stdlib.h>

#include "../unit/support.h"
#include "audit/unfold.h"
#include "base/json.h"
#include "base/memory.h"
#include "targets.h"

enum { MOST_TENSORS = 16, DATA_BYTES = 1 << 16 };

typedef struct {
    Json *header;
    uint8_t data[DATA_BYTES];
    size_t size;
} Weights;

/* The first number in a type's name is its bits: 8 for F8_E4M3. */
static double tensor_bytes(const char *dtype, const Json *shape) {
    double bytes = strtod(dtype + strcspn(dtype, "0123456789"), NULL) / 8;
    for (size_t i = 0; i < json_item_count(shape); i++)
        bytes *= json_as_number(json_item(shape, i));
    return bytes;
}

static bool add_tensor(Weights *weights, const char *name, const Json *entry, Error *error) {
    const char *dtype = json_as_text(json_item(entry, 0));
    const Json *shape = json_item(entry, 1), *fill = json_item(entry, 2);
    double bytes = dtype && shape ? tensor_bytes(dtype, shape) : -1;
    if (!(bytes >= 0 && bytes <= (double)(DATA_BYTES - weights->size)))
        return error_set(error, "%s has no size, or too great a one", name);
    size_t start = weights->size, period = size_max(json_item_count(fill), 1);
    weights->size += (size_t)bytes;
    for (size_t i = start; i < weights->size; i++)
        weights->data[i] = (uint8_t)json_integer_or_zero(json_item(fill, (i - start) % period));
    Json *offsets = JSON_ARRAY(json_integer(start), json_integer(weights->size));
    Json *described = JSON_OBJECT({"dtype", json_text(dtype)}, {"shape", json_share(shape)},
                                  {"data_offsets", offsets});
    return json_put(weights->header, name, described, error);
}

static void write_weights(const Weights *weights) {
    AUTO_FREE char *header = json_format(weights->header, (JsonStyle){.compact = true}, NULL);
    require(header != NULL);
    uint64_t length = strlen(header);
    size_t size = sizeof length + length + weights->size;
    Error error;
    AUTO_FREE uint8_t *bytes = memory_new(size, 1, &error);
    require(bytes != NULL);
    memcpy(bytes, &length, sizeof length);
    // NOLINTNEXTLINE(bugprone-not-null-terminated-result): the text lies inside a file
    memcpy(bytes + sizeof length, header, length);
    memcpy(bytes + sizeof length + length, weights->data, weights->size);
    fuzz_put("checkpoint/model.safetensors", bytes, size);
}

static bool write_checkpoint(const Json *input, Error *error) {
    static Weights weights;
    const Json *config = json_member(input, "config"), *tensors = json_member(input, "tensors");
    if (!config || json_member_count(tensors) > MOST_TENSORS)
        return error_set(error, "it has no config, or too many tensors");
    AUTO_FREE char *text = json_format(config, (JsonStyle){.compact = true}, NULL);
    require(text != NULL);
    fuzz_put("checkpoint/config.json", (const uint8_t *)text, strlen(text));
    weights.header = json_new_object();
    weights.size = 0;
    bool ok = true;
    for (JsonMember tensor = {0}; ok && json_next_member(tensors, &tensor);)
        ok = add_tensor(&weights, tensor.key, tensor.value, error);
    if (ok)
        write_weights(&weights);
    json_free(weights.header);
    return ok;
}

/* A sanitizer does not watch mapped files, so each tensor gets a block of its own. */
static void copy_to_heap(TensorSet *set, uint8_t **copies) {
    for (size_t i = 0; i < set->count; i++) {
        Tensor *tensor = &set->tensors[i];
        copies[i] = malloc(size_max(tensor->bytes, 1));
        require(copies[i] != NULL);
        tensor->data = memcpy(copies[i], tensor->data, tensor->bytes);
    }
}

static bool read_layer(const QuantizedFile *file, const Layer *layer, Error *error) {
    StoredLayer stored;
    if (!file->source->describe(file, layer, &stored, error))
        return false;
    require(stored.type[0] && stored.bytes > 0);
    AUTO_FREE float *values = stored_weights(file, layer, error);
    return values != NULL;
}

static bool read_first_stage(const QuantizedFile *file, Error *error) {
    const Model *model = file->model;
    bool any = false;
    for (const Layer *layer = model->layers; layer < model->layers + model->layer_count; layer++)
        if (layer->role != ROLE_BLOCK || (layer->stage == 0 && layer->expert <= 1))
            any |= read_layer(file, layer, error);
    for (size_t i = 0; i < model->parameter_count; i++) {
        const Parameter *parameter = &model->parameters[i];
        AUTO_FREE float *values = NULL;
        if (parameter->layer == NO_LAYER && parameter->stage == 0)
            file->source->load_vector(file, parameter, parameter->tensor->elements, &values, error);
    }
    return any;
}

bool fuzz_read_checkpoint(const Model *model, const Json *input, Error *error) {
    Path folder = scratch_path("checkpoint");
    QuantizedFile file = {folder.text, model, .own_head = model->layers[model->head_layer]};
    uint8_t *copies[MOST_TENSORS] = {0};
    bool ok = write_checkpoint(input, error) && checkpoint_source_open(&file, folder.text, error);
    if (ok)
        copy_to_heap(&file.tensors, copies);
    ok = ok && read_first_stage(&file, error);
    tensors_free(&file.tensors);
    config_targets_free(file.targets);
    json_free(file.settings);
    for (size_t i = 0; i < MOST_TENSORS; i++)
        free(copies[i]);
    return ok;
}
