#include "export/checkpoint.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "format/tensor.h"

static const struct {
    const char *name;
    size_t bytes;
} stored_types[] = {
    [STORED_F32] = {"F32", 4}, [STORED_F16] = {"F16", 2}, [STORED_BF16] = {"BF16", 2},
    [STORED_I8] = {"I8", 1},   [STORED_I32] = {"I32", 4}, [STORED_I64] = {"I64", 8},
};

static size_t shape_elements(Shape shape) {
    return shape.rows * size_max(shape.columns, 1);
}

bool checkpoint_add(const Checkpoint *checkpoint, const Layer *layer, const char *part,
                    StoredType type, Shape shape, const void *data, Error *error) {
    /* A checkpoint may leave out the model's prefix, so the name follows the stored weight's. */
    const char *weight = layer->weight->name;
    char name[2 * TENSOR_MAX_NAME];
    text_format(name, sizeof name, "%.*s.%s", (int)(strrchr(weight, '.') - weight), weight, part);
    Tensor tensor = {.name = name,
                     .dtype_name = stored_types[type].name,
                     .rank = shape.columns ? 2 : 1,
                     .shape = {shape.rows, shape.columns},
                     .elements = shape_elements(shape),
                     .data = data,
                     .bytes = shape_elements(shape) * stored_types[type].bytes};
    return tensor_writer_add(checkpoint->writer, &tensor, error);
}

bool checkpoint_add_scales(const Checkpoint *checkpoint, const Layer *layer, const char *part,
                           Shape shape, const float *scales, Error *error) {
    bool is_bf16 = layer_scale_type(layer) == PTQ_SCALE_BF16;
    uint16_t *narrow = memory_new(shape_elements(shape), sizeof *narrow, error);
    if (!narrow)
        return false;
    floats_narrow(scales, shape_elements(shape), is_bf16 ? DTYPE_BF16 : DTYPE_F16, narrow);
    bool ok = checkpoint_add(checkpoint, layer, part, is_bf16 ? STORED_BF16 : STORED_F16, shape,
                             narrow, error);
    free(narrow);
    return ok;
}

static bool add_values(const Checkpoint *checkpoint, const Tensor *stored, const float *values,
                       Error *error) {
    Tensor tensor = *stored;
    if (checkpoint->widens) {
        tensor.dtype_name = stored_types[STORED_F32].name;
        tensor.bytes = tensor.elements * sizeof *values;
        tensor.data = (const unsigned char *)values;
        return tensor_writer_add(checkpoint->writer, &tensor, error);
    }
    unsigned char *narrow = memory_new(tensor.bytes, 1, error);
    if (!narrow)
        return false;
    floats_narrow(values, tensor.elements, tensor.dtype, narrow);
    tensor.data = narrow;
    bool ok = tensor_writer_add(checkpoint->writer, &tensor, error);
    free(narrow);
    return ok;
}

/* `stored` is NULL for a bias that is not there, and `changed` for a tensor that stays as it is. */
static bool add_floats(const Checkpoint *checkpoint, const Tensor *stored, const float *changed,
                       Error *error) {
    if (!stored)
        return true;
    if (changed)
        return add_values(checkpoint, stored, changed, error);
    if (!checkpoint->widens)
        return tensor_writer_add(checkpoint->writer, stored, error);
    float *values = tensor_load(stored, false, error);
    bool ok = values && add_values(checkpoint, stored, values, error);
    free(values);
    return ok;
}

static bool add_weights(const Checkpoint *checkpoint, const QuantizedLayer *changed, Error *error) {
    const Layer *layer = changed->layer;
    const float *values = changed->result.values;
    if (checkpoint->write_codes && ptq_scheme_rounds(&changed->scheme))
        return checkpoint->write_codes(checkpoint, changed, error);
    if (!layer->transposed)
        return add_values(checkpoint, layer->weight, values, error);
    float *turned = memory_floats(layer->columns, layer->rows, error);
    if (!turned)
        return false;
    for (size_t r = 0; r < layer->rows; r++)
        for (size_t c = 0; c < layer->columns; c++)
            turned[c * layer->rows + r] = values[r * layer->columns + c];
    bool ok = add_values(checkpoint, layer->weight, turned, error);
    free(turned);
    return ok;
}

/* `changed` may be NULL. */
static bool add_layer(const Checkpoint *checkpoint, const Layer *layer,
                      const QuantizedLayer *changed, Error *error) {
    return (changed ? add_weights(checkpoint, changed, error)
                    : add_floats(checkpoint, layer->weight, NULL, error)) &&
           add_floats(checkpoint, layer->bias, changed ? changed->bias : NULL, error);
}

static unsigned wanted(const Checkpoint *checkpoint) {
    return checkpoint->write_codes ? PTQ_WANT_CODES : 0;
}

/* A table, or a layer of a layer file. */
static bool add_lone_layer(const Checkpoint *checkpoint, size_t index, const Progress *progress,
                           Error *error) {
    const Export *export = checkpoint->export;
    const PtqScheme *scheme = &export->plan->schemes[index];
    QuantizedLayer *changed = NULL;
    bool ok = progress_poll(progress, error) &&
              (scheme->method == PTQ_KEEP ||
               (changed = changed_table(export->quantizer->plain, index, scheme, wanted(checkpoint),
                                        progress, error))) &&
              add_layer(checkpoint, &export->plan->model->layers[index], changed, error);
    quantized_layer_free(changed);
    return ok;
}

static bool add_stage(const Checkpoint *checkpoint, size_t stage, const Progress *progress,
                      Error *error) {
    const Model *model = checkpoint->export->plan->model;
    const Program *program = &model->stages[stage];
    StageChanges changes;
    bool ok = quantizer_change_stage(checkpoint->export->quantizer, stage, wanted(checkpoint),
                                     &changes, progress, error);
    for (size_t i = 0; ok && i < program->count; i++) {
        const Step *step = &program->steps[i];
        if (step->operation == OP_LINEAR)
            ok = add_layer(checkpoint, &model->layers[step->layer], changes.layers[i], error);
        else if (step->operation == OP_NORM)
            ok = add_floats(checkpoint, step->weight, changes.norm_weights[i], error) &&
                 add_floats(checkpoint, step->bias, changes.norm_biases[i], error);
    }
    const Layer *head = &model->layers[model->head_layer];
    if (ok && head->role == ROLE_HEAD && head->stage == stage)
        ok = add_layer(checkpoint, head, changes.head, error);
    stage_changes_free(&changes);
    return ok;
}

static bool is_lone(const Layer *layer) {
    return layer_is_table(layer) || layer->role == ROLE_LOOSE;
}

static bool add_model(const Checkpoint *checkpoint, Error *error) {
    const Model *model = checkpoint->export->plan->model;
    ProgressPart part = {checkpoint->export->progress, "exporting", 0, (double)model->stage_count};
    Progress progress = progress_part(&part);
    for (size_t i = 0; i < model->layer_count; i++)
        part.total += is_lone(&model->layers[i]);
    for (size_t i = 0; i < model->layer_count; i++) {
        if (is_lone(&model->layers[i]) && !add_lone_layer(checkpoint, i, &progress, error))
            return false;
        part.done += is_lone(&model->layers[i]);
    }
    for (size_t stage = 0; stage < model->stage_count; stage++, part.done++)
        if (!progress_step(part.whole, part.stage, part.done, part.total, error) ||
            !add_stage(checkpoint, stage, &progress, error))
            return false;
    return true;
}

static bool belongs_to_layer(const Model *model, const Tensor *tensor) {
    for (size_t i = 0; i < model->layer_count; i++)
        if (tensor == model->layers[i].weight || tensor == model->layers[i].bias)
            return true;
    return false;
}

static bool copy_other_tensors(const Checkpoint *checkpoint, Error *error) {
    const Model *model = checkpoint->export->plan->model;
    for (size_t i = 0; i < model->tensors.count; i++)
        if (!belongs_to_layer(model, &model->tensors.tensors[i]) &&
            !tensor_writer_add(checkpoint->writer, &model->tensors.tensors[i], error))
            return false;
    return true;
}

static bool edit_config(const Checkpoint *checkpoint, json_t *config, Error *error) {
    json_object_del(config, "quantization_config");
    if (checkpoint->quantization_config &&
        !json_put(config, "quantization_config", json_incref(checkpoint->quantization_config),
                  error))
        return false;
    /* transformers has called the type by both names. */
    return !checkpoint->widens || (json_put(config, "dtype", json_string("float32"), error) &&
                                   json_put(config, "torch_dtype", json_string("float32"), error));
}

static bool write_config(const Checkpoint *checkpoint, Error *error) {
    const Export *export = checkpoint->export;
    Path from, to;
    json_t *config = NULL;
    bool ok = path_format(&from, error, "%s/config.json", export->plan->model->folder.text) &&
              path_format(&to, error, "%s/config.json", export->path) &&
              (config = json_read_object(from.text, error)) &&
              edit_config(checkpoint, config, error) &&
              json_write_file(config, DBL_DIG, to.text, error);
    json_decref(config);
    return ok;
}

static bool copy_companions(const Export *export, Error *error) {
    static const char *const names[] = {"tokenizer.json",
                                        "tokenizer_config.json",
                                        "tokenizer.model",
                                        "vocab.json",
                                        "merges.txt",
                                        "added_tokens.json",
                                        "chat_template.json",
                                        "special_tokens_map.json",
                                        "generation_config.json",
                                        "chat_template.jinja"};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(names); i++) {
        Path from, to;
        MappedFile file = {0};
        ok = path_format(&from, error, "%s/%s", export->plan->model->folder.text, names[i]) &&
             path_format(&to, error, "%s/%s", export->path, names[i]) &&
             (!path_exists(from.text) ||
              (file_map(&file, from.text, error) &&
               file_write(to.text, file.size ? (const void *)file.bytes : "", file.size, error)));
        file_unmap(&file);
    }
    return ok;
}

bool checkpoint_write(Checkpoint *checkpoint, Error *error) {
    const Export *export = checkpoint->export;
    /* A layer file stays one file, with its inputs and gradients. */
    bool is_model = model_can_run(export->plan->model);
    checkpoint->writer =
        tensor_writer_new(export->path, is_model ? export->options.shard_bytes : SIZE_MAX, error);
    bool ok = checkpoint->writer && add_model(checkpoint, error) &&
              (is_model ? write_config(checkpoint, error) && copy_companions(export, error)
                        : copy_other_tensors(checkpoint, error)) &&
              tensor_writer_finish(checkpoint->writer, error);
    tensor_writer_free(checkpoint->writer);
    checkpoint->writer = NULL;
    return ok && progress_poll(export->progress, error);
}
