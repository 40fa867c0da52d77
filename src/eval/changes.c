#include "eval/changes.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "eval/rounded.h"
#include "eval/smoothing.h"
#include "format/tensor.h"
#include "forward/fold.h"

/* The smoothing of one layer. */
typedef struct {
    float *read; /* what divides its input; the first of the input's readers holds it */
    float *made; /* what divides its rows, for the layer that reads them */
    bool folded; /* whether `read` is */
} Divisors;

typedef struct {
    StageChanges *changes;
    Calibration *calibration;
    const PtqScheme *schemes;
    unsigned want;
    Divisors *divisors; /* like the changes' layers */
} Maker;

/* The layers of a stage are those of its program or, in the last, an untied head. */
static size_t first_layer(const Model *model, size_t stage, size_t *count) {
    bool is_head =
        stage + 1 == model->stage_count && model_has_head(model) && !model->architecture.tied;
    *count = is_head ? 1 : model->stages[stage].layer_count;
    return is_head ? model->head_layer : model->stages[stage].first_layer;
}

static size_t place_of(const Program *program, size_t layer) {
    return size_min(layer - program->first_layer, program->layer_count);
}

QuantizedLayer **stage_changes_layer(const StageChanges *changes, size_t layer) {
    return &changes->layers[place_of(changes->program, layer)];
}

static Divisors *divisors_of(const Maker *maker, size_t layer) {
    return &maker->divisors[place_of(maker->changes->program, layer)];
}

bool schemes_change_stage(const Model *model, const PtqScheme *schemes, size_t stage) {
    size_t count, first = first_layer(model, stage, &count);
    for (size_t i = first; i < first + count; i++)
        if (schemes[i].method != PTQ_KEEP)
            return true;
    return false;
}

/* Folded values are rounded to the tensor's own type, as they will be in a file. */
static bool round_stored(float *values, const Tensor *tensor, Error *error) {
    floats_round(values, tensor->elements, tensor->dtype);
    return floats_find_not_finite(values, tensor->elements) == tensor->elements ||
           error_set(error, "smoothing takes %s beyond the range of %s", tensor->name,
                     tensor->dtype_name);
}

/* The values that count are the stored ones plus `offset`. */
static bool divide_vector(const Tensor *tensor, float offset, const float *divisors, float **out,
                          Error *error) {
    if (!tensor)
        return true;
    *out = tensor_load(tensor, false, error);
    if (!*out)
        return false;
    for (size_t i = 0; i < tensor->elements; i++)
        (*out)[i] =
            offset == 0 ? (*out)[i] / divisors[i] : ((*out)[i] + offset) / divisors[i] - offset;
    return round_stored(*out, tensor, error);
}

/* A router that reads a smoothed value makes up for it in its columns. */
static bool rescale_routers(const Maker *maker, size_t value, const float *divisors, Error *error) {
    const Program *program = maker->changes->program;
    size_t columns = program_width(program, value);
    for (size_t i = value; i < program->count; i++) {
        const Step *step = &program->steps[i];
        if (step->operation != OP_PROJECT || step->inputs[0] != value)
            continue;
        float *weights = maker->changes->steps[i].weight = tensor_load(step->weight, false, error);
        for (size_t at = 0; weights && at < step->weight->elements; at++)
            weights[at] *= divisors[at % columns];
        if (!weights || !round_stored(weights, step->weight, error))
            return false;
    }
    return true;
}

static bool fold_into(const Maker *maker, const Layer *reader, Fold fold, const float *read,
                      Error *error) {
    const Model *model = maker->calibration->stream.model;
    size_t rows = fold.layer == NO_LAYER ? fold.step->part : model->layers[fold.layer].rows;
    float *made = memory_floats(rows, 1, error);
    if (!made)
        return false;
    for (size_t row = 0; row < rows; row++)
        made[row] = 1;
    for (size_t channel = 0; channel < reader->columns; channel++)
        made[fold_row(fold, channel)] = read[channel];
    if (fold.layer != NO_LAYER) {
        divisors_of(maker, fold.layer)->made = made;
        return true;
    }
    StepChange *change = &maker->changes->steps[fold.step - maker->changes->program->steps];
    bool ok = divide_vector(fold.step->weight, fold.step->adds_one, made, &change->weight, error) &&
              divide_vector(fold.step->bias, 0, made, &change->bias, error);
    free(made);
    return ok && rescale_routers(maker, reader->value, read, error);
}

static bool add_smoothing(const Maker *maker, size_t index, const Progress *progress,
                          Error *error) {
    const Model *model = maker->calibration->stream.model;
    const Layer *layer = &model->layers[index];
    Divisors *own = divisors_of(maker, layer->input_id);
    if (own->read || !smoothing_applies(model, index, &maker->schemes[index]))
        return true;
    own->read =
        smoothing_divisors(maker->calibration, index, &maker->schemes[index], progress, error);
    Fold fold = fold_find(model, index);
    own->folded = fold.step != NULL;
    return own->read && (!fold.step || fold_into(maker, layer, fold, own->read, error));
}

static QuantizedLayer *change_layer(Calibration *calibration, size_t index, const PtqScheme *scheme,
                                    Rescaling rescaling, unsigned want, const Progress *progress,
                                    Error *error) {
    const float *input_divisors = rescaling.columns;
    const float *output_divisors = rescaling.rows ? rescaling.rows(rescaling.context, index) : NULL;
    PreparedLayer *prepared = prepared_layer_open(calibration->stream.model, index, error);
    bool ok = prepared && (!ptq_scheme_needs_inputs(scheme) ||
                           prepared_layer_calibrate(prepared, calibration, progress, error));
    bool rescales = ok && (input_divisors || output_divisors);
    PreparedLayer *rescaled =
        rescales ? prepared_layer_rescale_in_place(prepared, input_divisors, output_divisors, error)
                 : NULL;
    QuantizedLayer *quantized = NULL;
    PreparedLayer *ready = rescales ? rescaled : prepared;
    if (ok && ready && prepared_layer_share_peak(ready, scheme, rescaling, error))
        quantized = quantized_layer_new(
            ready, scheme, want | PTQ_WANT_VALUES | PTQ_SKIP_OUTPUT_ERROR, progress, error);
    if (quantized && !ptq_scheme_rounds(scheme) &&
        !round_stored(quantized->result.values, prepared->layer->weight, error)) {
        quantized_layer_free(quantized);
        quantized = NULL;
    }
    prepared_layer_free(rescaled);
    prepared_layer_free(prepared);
    return quantized;
}

QuantizedLayer *changed_table(Calibration *calibration, size_t layer, const PtqScheme *scheme,
                              unsigned want, const Progress *progress, Error *error) {
    return change_layer(calibration, layer, scheme, (Rescaling){0}, want, progress, error);
}

static const float *row_divisors(const void *maker, size_t layer) {
    return divisors_of(maker, layer)->made;
}

static bool make_layer(const Maker *maker, size_t index, const Progress *progress, Error *error) {
    const PtqScheme *scheme = &maker->schemes[index];
    const Divisors *input =
        divisors_of(maker, maker->calibration->stream.model->layers[index].input_id);
    const float *made = divisors_of(maker, index)->made;
    if (scheme->method == PTQ_KEEP && !input->read && !made)
        return true;
    QuantizedLayer *layer =
        change_layer(maker->calibration, index, scheme,
                     (Rescaling){input->read, row_divisors, maker}, maker->want, progress, error);
    *stage_changes_layer(maker->changes, index) = layer;
    if (layer && input->folded) {
        free(layer->divisors);
        layer->divisors = NULL;
    }
    return layer != NULL;
}

/* An expert's down projection folds into its own up alone, so it is smoothed when its turn comes,
 * while its tokens are at hand. */
static bool make_changes(const Maker *maker, const Progress *progress, Error *error) {
    const Model *model = maker->calibration->stream.model;
    size_t stage = maker->changes->stage, count, first = first_layer(model, stage, &count);
    for (size_t i = first; i < first + count; i++)
        if (model->layers[i].slot != SLOT_EXPERT_DOWN && !add_smoothing(maker, i, progress, error))
            return false;
    for (size_t place = first; place < first + count; place++) {
        size_t index = model_work_order(model, place);
        const Layer *layer = &model->layers[index];
        if (layer->slot == SLOT_EXPERT_GATE &&
            !add_smoothing(maker, model_expert_layer(model, stage, layer->expert, EXPERT_DOWN),
                           progress, error))
            return false;
        if (!make_layer(maker, index, progress, error))
            return false;
    }
    return true;
}

bool stage_changes_init(StageChanges *changes, const Model *model, size_t stage, Error *error) {
    const Program *program = &model->stages[stage];
    *changes =
        (StageChanges){stage, program, memory_new(program->count, sizeof(StepChange), error),
                       memory_new(program->layer_count + 1, sizeof(QuantizedLayer *), error)};
    return changes->steps && changes->layers;
}

bool stage_changes_make(StageChanges *changes, Calibration *calibration, const PtqScheme *schemes,
                        size_t stage, unsigned want, const Progress *progress, Error *error) {
    if (!stage_changes_init(changes, calibration->stream.model, stage, error))
        return false;
    size_t count = changes->program->layer_count + 1;
    AUTO_FREE Divisors *divisors = memory_new(count, sizeof *divisors, error);
    if (!divisors)
        return false;
    bool ok =
        make_changes(&(Maker){changes, calibration, schemes, want, divisors}, progress, error);
    for (size_t i = 0; i < count; i++) {
        free(divisors[i].read);
        free(divisors[i].made);
    }
    return ok;
}

void stage_changes_free(StageChanges *changes) {
    for (size_t i = 0; changes->steps && i < changes->program->count; i++) {
        free(changes->steps[i].weight);
        free(changes->steps[i].bias);
    }
    for (size_t i = 0; changes->layers && i <= changes->program->layer_count; i++)
        quantized_layer_free(changes->layers[i]);
    free(changes->steps);
    free((void *)changes->layers);
    *changes = (StageChanges){0};
}

bool stage_round_ahead(Calibration *calibration, const PtqScheme *schemes, size_t count,
                       size_t stage, const Progress *progress, Error *error) {
    const Model *model = calibration->stream.model;
    size_t layers = model->stages[stage].layer_count, used = 0;
    AUTO_FREE EntryName *entries = memory_new(count * layers, sizeof *entries, error);
    bool ok = entries != NULL, has_rounded = false;
    for (size_t i = 0; ok && i < count; i++) {
        StageChanges changes;
        ok = stage_changes_make(&changes, calibration, schemes + i * model->layer_count, stage, 0,
                                progress, error);
        for (size_t place = 0; ok && place < layers; place++) {
            const QuantizedLayer *layer = changes.layers[place];
            if (!layer || !layer->entry.text[0])
                continue;
            entries[used++] = layer->entry;
            has_rounded |= !layer->is_recalled;
        }
        stage_changes_free(&changes);
    }
    if (ok && has_rounded && calibration->economy.is_lean)
        ok = rounded_keep_only(calibration, stage, entries, used, error);
    return ok;
}

Stage *stage_changes_open(const StageChanges *changes, const Model *model, size_t length,
                          Error *error) {
    const Program *program = changes->program;
    AUTO_FREE const Substitute **substitutes =
        memory_new(program->layer_count, sizeof(Substitute *), error);
    for (size_t i = 0; substitutes && i < program->layer_count; i++)
        substitutes[i] = changes->layers[i] ? &changes->layers[i]->substitute : NULL;
    Stage *stage = substitutes
                       ? stage_new_substituted(model, changes->stage, length, substitutes, error)
                       : NULL;
    for (size_t i = 0; stage && i < program->count; i++) {
        if (changes->steps[i].weight)
            stage_set_vector(stage, i, false, changes->steps[i].weight);
        if (changes->steps[i].bias)
            stage_set_vector(stage, i, true, changes->steps[i].bias);
    }
    return stage;
}
