#include "forward/operations.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "format/tensor.h"

enum { BATCH_TOKENS = 1024 };

size_t stage_batch(size_t length) {
    return size_max(1, BATCH_TOKENS / length);
}

static float *new_batch(const Stage *stage, size_t value, Error *error) {
    return memory_floats(stage_batch(stage->length) * stage->length,
                         program_width(stage->program, value), error);
}

static void add_ones(float *weights, size_t count) {
    for (size_t i = 0; i < count; i++)
        weights[i] += 1;
}

static bool load_linear(const Stage *stage, const Step *step, Value *own, Error *error) {
    bool is_layer = step->operation == OP_LINEAR;
    if (is_layer && stage->substitutes[step->layer - stage->program->first_layer])
        return true;
    bool transposed = is_layer && stage->model->layers[step->layer].transposed;
    /* A router is small, and a near tie in it sends a token to another expert. */
    Precision precision = is_layer ? stage->precision : PRECISION_F32;
    own->linear = memory_new(1, sizeof *own->linear, error);
    if (!own->linear ||
        !loaded_linear_open(own->linear, step->weight, transposed, precision, error))
        return false;
    own->linear->bias = own->bias = step->bias ? tensor_load(step->bias, false, error) : NULL;
    return own->bias || !step->bias;
}

static bool load_step(Stage *stage, size_t index, Error *error) {
    const Step *step = &stage->program->steps[index];
    Value *own = &stage->values[index + 1];
    own->data = own->buffer = new_batch(stage, index + 1, error);
    if (!own->buffer)
        return false;
    if (step->operation == OP_LINEAR || step->operation == OP_PROJECT)
        return load_linear(stage, step, own, error);
    if (step->operation == OP_LOOK_UP)
        return true;
    if (step->weight)
        own->weight = tensor_load(step->weight, false, error);
    else if (step->operation == OP_NORM)
        own->weight = memory_new(step->part, sizeof(float), error);
    else
        return true;
    if (own->weight && (step->adds_one || !step->weight))
        add_ones(own->weight, step->part);
    own->bias = own->weight && step->bias ? tensor_load(step->bias, false, error) : NULL;
    return own->weight && (own->bias || !step->bias);
}

static bool find_angles(Stage *stage, Error *error) {
    const Architecture *a = &stage->model->architecture;
    const Rope *rope = block_rope(a, stage->index);
    size_t count = stage->length * rope->dimensions;
    stage->angles = memory_floats(a->query_growth > 0 ? 2 : 1, count, error);
    if (!stage->angles)
        return false;
    rope_angles(rope, stage->length, stage->angles);
    for (size_t i = 0; a->query_growth > 0 && i < count; i++) {
        size_t position = i / rope->dimensions;
        stage->angles[count + i] =
            stage->angles[i] *
            (float)(1 + a->query_growth * log1p(floor((double)position / rope->original_context)));
    }
    return true;
}

static bool make_room_for_experts(Stage *stage, Error *error) {
    const Experts *experts = &stage->model->architecture.experts;
    size_t tokens = stage_batch(stage->length) * stage->length;
    if (!stage->program->experts_step)
        return true;
    stage->expert_pass =
        expert_pass_new(stage->model, stage->index, tokens, stage->precision, error);
    stage->expert_values = memory_floats(tokens * experts->chosen, 2 * experts->width, error);
    return stage->expert_pass && stage->expert_values;
}

static Stage *make_stage(const Model *model, size_t index, size_t length, Precision precision,
                         const Substitute *const *substitutes, Error *error) {
    const Program *program = &model->stages[index];
    Stage *stage = memory_new(1, sizeof *stage + (program->count + 1) * sizeof(Value), error);
    if (!stage)
        return NULL;
    *stage = (Stage){model,
                     index,
                     program,
                     length,
                     .substitutes = memory_new(program->layer_count, sizeof(Substitute *), error),
                     .precision = precision,
                     .input = memory_new(1, sizeof(PackedInput), error)};
    bool ok = stage->substitutes && stage->input && find_angles(stage, error) &&
              make_room_for_experts(stage, error);
    for (size_t i = 0; ok && substitutes && i < program->layer_count; i++)
        stage->substitutes[i] = substitutes[i];
    for (size_t i = 0; ok && i < program->count; i++)
        ok = load_step(stage, i, error);
    if (ok)
        return stage;
    stage_free(stage);
    return NULL;
}

Stage *stage_new(const Model *model, size_t index, size_t length, Precision precision,
                 Error *error) {
    return make_stage(model, index, length, precision, NULL, error);
}

Stage *stage_new_substituted(const Model *model, size_t index, size_t length,
                             const Substitute *const *substitutes, Error *error) {
    return make_stage(model, index, length, PRECISION_F32, substitutes, error);
}

void stage_free(Stage *stage) {
    if (!stage)
        return;
    for (Value *value = stage->values; value <= stage->values + stage->program->count; value++) {
        if (value->linear)
            loaded_linear_close(value->linear);
        free(value->linear);
        free(value->weight);
        free(value->bias);
        free(value->buffer);
        free(value->gradient);
    }
    if (stage->input)
        packed_input_release(stage->input);
    free(stage->input);
    free(stage->angles);
    free((void *)stage->substitutes);
    free(stage->expert_pass);
    free(stage->expert_values);
    free(stage);
}

size_t stage_index(const Stage *stage) {
    return stage->index;
}

void stage_set_vector(Stage *stage, size_t index, bool is_bias, const float *values) {
    const Step *step = &stage->program->steps[index];
    const Value *own = &stage->values[index + 1];
    float *weight = own->linear ? own->linear->widened : own->weight;
    memcpy(is_bias ? own->bias : weight, values, step->weight->elements * sizeof *values);
    if (step->adds_one && !is_bias)
        add_ones(own->weight, step->part);
}

static Operands operands_at(const Stage *stage, size_t index, size_t token, bool backward) {
    const Step *step = &stage->program->steps[index];
    const Value *own = &stage->values[index + 1];
    Operands o = {stage, step, own, token, .y = own->buffer + token * step->width};
    o.dy = backward ? own->gradient + token * step->width : NULL;
    for (size_t k = 0; k < operations[step->operation].arity; k++) {
        const Value *input = &stage->values[step->inputs[k]];
        size_t at = token * program_width(stage->program, step->inputs[k]);
        o.x[k] = input->data + at;
        o.dx[k] = backward ? input->gradient + at : NULL;
    }
    return o;
}

static bool run_step(const Stage *stage, size_t index, bool backward, const Progress *progress,
                     Error *error) {
    const OperationRow *row = &operations[stage->program->steps[index].operation];
    if (row->forward) {
        Operands batch = operands_at(stage, index, 0, backward);
        return (backward ? row->backward : row->forward)(&batch, progress, error);
    }
#pragma omp parallel for
    for (size_t token = 0; token < stage->windows * stage->length; token++) {
        Operands one = operands_at(stage, index, token, backward);
        (backward ? row->backward_token : row->forward_token)(&one);
    }
    return true;
}

static bool is_finite(const Stage *stage, size_t value) {
    size_t count = stage->windows * stage->length * program_width(stage->program, value);
    return floats_find_not_finite(stage->values[value].data, count) == count;
}

static bool blame_overflow(const Stage *stage, Error *error) {
    size_t value = 1;
    while (is_finite(stage, value))
        value++;
    const Step *steps = stage->program->steps;
    if (steps[value - 1].operation == OP_EXPERTS)
        return error_set(error, "activations become NaN or infinite in the experts of block %zu",
                         stage->index);
    size_t module = value - 1;
    while (module > 0 && !steps[module].weight)
        module--;
    if (!steps[module].weight)
        return error_set(error, "activations are NaN or infinite before block %zu", stage->index);
    const char *name = steps[module].weight->name, *dot = strrchr(name, '.');
    return error_set(error, "activations become NaN or infinite %s %.*s",
                     module == value - 1 ? "in" : "after", (int)(dot - name), name);
}

bool stage_forward(Stage *stage, const float *x, size_t windows, size_t last,
                   const Progress *progress, Error *error) {
    stage->values[0].data = x;
    stage->windows = windows;
    stage->input->source = NULL;
    for (size_t i = 0; i < last; i++)
        if (!run_step(stage, i, false, progress, error))
            return false;
    return last == 0 || is_finite(stage, last) || blame_overflow(stage, error);
}

static size_t value_bytes(const Stage *stage, size_t value) {
    return stage->windows * stage->length * program_width(stage->program, value) * sizeof(float);
}

size_t stage_backward_needs(const Model *model, size_t stage) {
    const Program *program = &model->stages[stage];
    size_t last = 0;
    for (size_t index = 0; index < program->count; index++) {
        const Step *step = &program->steps[index];
        const OperationRow *row = &operations[step->operation];
        if (row->needs == NEEDS_OWN_RUN)
            last = index + 1;
        else if (row->needs == NEEDS_INPUTS || step->operation == OP_LINEAR)
            for (size_t k = 0; k < row->arity; k++)
                last = size_max(last, step->inputs[k]);
    }
    return last;
}

bool stage_backward(Stage *stage, const float *d_output, const Progress *progress, Error *error) {
    size_t last = stage->program->count;
    for (size_t value = 0; value <= last; value++) {
        float **gradient = &stage->values[value].gradient;
        *gradient = *gradient ? *gradient : new_batch(stage, value, error);
        if (!*gradient)
            return false;
    }
#pragma omp parallel for schedule(dynamic)
    for (size_t value = 0; value < last; value++)
        memset(stage->values[value].gradient, 0, value_bytes(stage, value));
    memcpy(stage->values[last].gradient, d_output, value_bytes(stage, last));
    for (size_t index = last; index-- > 0;)
        if (!run_step(stage, index, true, progress, error))
            return false;
    return true;
}

void stage_copy_value(const Stage *stage, size_t value, float *out) {
    memmove(out, stage->values[value].data, value_bytes(stage, value));
}

void stage_copy_gradient(const Stage *stage, size_t value, float *out) {
    memcpy(out, stage->values[value].gradient, value_bytes(stage, value));
}

StageCost stage_cost(const Model *model, size_t stage, size_t length, size_t tokens) {
    const Program *program = &model->stages[stage];
    StageCost cost = {0};
    for (const Step *step = program->steps; step < program->steps + program->count; step++) {
        const OperationRow *row = &operations[step->operation];
        cost.weights += step->operation == OP_LINEAR ? (double)step->weight->elements : 0;
        cost.values += (double)(step->width * size_min(tokens, stage_batch(length) * length));
        cost.operations +=
            (double)tokens * (PER_VALUE * (double)step->width +
                              (row->cost ? row->cost(&model->architecture, step, length) : 0));
    }
    cost.operations += PER_WIDENED_WEIGHT * cost.weights;
    return cost;
}
