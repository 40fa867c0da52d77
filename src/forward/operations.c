#include "forward/operations.h"

#include <string.h>

#include "format/tensor.h"
#include "forward/attention.h"
#include "forward/delta_net.h"
#include "forward/pointwise.h"
#include "forward/router.h"

static const Architecture *architecture_of(const Operands *o) {
    return &o->stage->model->architecture;
}

static size_t input_width(const Operands *o, size_t input) {
    return program_width(o->stage->program, o->step->inputs[input]);
}

static size_t batch_tokens(const Operands *o) {
    return o->stage->windows * o->stage->length;
}

static Norm norm_of(const Operands *o) {
    const Architecture *a = architecture_of(o);
    return (Norm){a->norm, (float)a->norm_epsilon, o->own->weight, o->own->bias, o->step->part};
}

static void norm_forward(const Operands *o) {
    Norm norm = norm_of(o);
    for (size_t at = 0; at < o->step->width; at += norm.width)
        norm_row(&norm, o->x[0] + at, o->y + at);
}

static void norm_backward(const Operands *o) {
    Norm norm = norm_of(o);
    for (size_t at = 0; at < o->step->width; at += norm.width)
        norm_row_backward(&norm, o->x[0] + at, o->dy + at, o->dx[0] + at);
}

/* A norm of each head has one weight for all of them. */
static size_t norm_fold(const Program *program, const Step *step, Fold *fold) {
    (void)program;
    fold->step = step->slot == SLOT_NONE ? NULL : step;
    if (step->part < step->width) {
        fold->head_width = step->part;
        fold->heads_sharing = step->width / step->part;
    }
    return 0;
}

static const Substitute *const *substitutes_of(const Operands *o) {
    return o->stage->substitutes + (o->step->layer - o->stage->program->first_layer);
}

static bool matmul_forward(const Operands *o, const Progress *progress, Error *error) {
    const Substitute *substitute = o->step->operation == OP_LINEAR ? *substitutes_of(o) : NULL;
    return substitute
               ? substitute->forward(substitute, o->x[0], batch_tokens(o), o->y, progress, error)
               : loaded_linear_forward(o->own->linear, o->stage->input, o->x[0], batch_tokens(o),
                                       o->y, progress, error);
}

static bool matmul_backward(const Operands *o, const Progress *progress, Error *error) {
    return loaded_linear_backward(o->own->linear, o->stage->input, o->dy, batch_tokens(o), o->dx[0],
                                  progress, error);
}

static double matmul_cost(const Architecture *a, const Step *step, size_t length) {
    (void)a, (void)length;
    return 2 * (double)step->weight->elements;
}

static size_t matmul_fold(const Program *program, const Step *step, Fold *fold) {
    (void)program;
    fold->step = step;
    fold->layer = step->layer;
    return 0;
}

static void select_forward(const Operands *o) {
    size_t part = o->step->part;
    for (size_t i = 0; i < o->step->width / part; i++)
        memcpy(o->y + i * part, o->x[0] + o->step->offset + i * o->step->stride,
               part * sizeof *o->y);
}

static void select_backward(const Operands *o) {
    size_t part = o->step->part;
    for (size_t i = 0; i < o->step->width / part; i++)
        add_scaled_row(o->dy + i * part, 1, part, o->dx[0] + o->step->offset + i * o->step->stride);
}

/* Parts that lie apart are heads, which attention has told the fold of. */
static size_t select_fold(const Program *program, const Step *step, Fold *fold) {
    (void)program;
    if (step->stride != step->part)
        fold->stride = step->stride;
    fold->offset = step->offset;
    return step->inputs[0];
}

static void replace_forward(const Operands *o) {
    memcpy(o->y, o->x[0], o->step->width * sizeof *o->y);
    memcpy(o->y + o->step->offset, o->x[1], input_width(o, 1) * sizeof *o->y);
}

static void replace_backward(const Operands *o) {
    size_t first = o->step->offset, end = first + input_width(o, 1);
    add_scaled_row(o->dy, 1, first, o->dx[0]);
    add_scaled_row(o->dy + first, 1, end - first, o->dx[1]);
    add_scaled_row(o->dy + end, 1, o->step->width - end, o->dx[0] + end);
}

static void look_up_forward(const Operands *o) {
    tensor_widen(o->step->weight, (size_t)o->x[0][0] * o->step->width, o->step->width, o->y);
}

static void look_up_backward(const Operands *o) {
    (void)o;
}

static Rotation rotation_of(const Operands *o) {
    size_t dimensions = block_rope(architecture_of(o), o->stage->index)->dimensions;
    size_t position = o->token % o->stage->length + (o->step->scale > 0 ? o->stage->length : 0);
    return (Rotation){o->stage->angles + position * dimensions, dimensions, o->step->part};
}

static void rope_forward(const Operands *o) {
    rope_row(rotation_of(o), o->x[0], o->step->width, o->y);
}

static void rope_backward(const Operands *o) {
    rope_row_backward(rotation_of(o), o->dy, o->step->width, o->dx[0]);
}

static Attention attention_of(const Operands *o) {
    const Architecture *a = architecture_of(o);
    return (Attention){block_heads(a, o->stage->index),
                       (float)o->step->scale,
                       (float)a->attention_cap,
                       o->step->span,
                       o->stage->windows,
                       o->stage->length,
                       o->x[0],
                       o->x[1],
                       o->x[2]};
}

static bool attend_forward(const Operands *o, const Progress *progress, Error *error) {
    Attention attention = attention_of(o);
    return attention_forward(&attention, o->y, error) && progress_poll(progress, error);
}

static bool attend_backward(const Operands *o, const Progress *progress, Error *error) {
    Attention attention = attention_of(o);
    return attention_backward(&attention, o->dy, o->dx, error) && progress_poll(progress, error);
}

/* Its small matmuls run at half the rate of large ones. */
static double attend_cost(const Architecture *a, const Step *step, size_t length) {
    (void)a;
    return 4 * (double)length * (double)step->width;
}

static size_t attend_fold(const Program *program, const Step *step, Fold *fold) {
    fold->heads_sharing = step->width / program_width(program, step->inputs[2]);
    fold->stride = fold->head_width = step->part;
    return step->inputs[2];
}

static Convolution convolution_of(const Operands *o) {
    return (Convolution){o->own->weight, o->step->width, o->step->part, o->stage->windows,
                         o->stage->length};
}

static bool convolution_forward(const Operands *o, const Progress *progress, Error *error) {
    return convolve_forward(convolution_of(o), o->x[0], o->y, error) &&
           progress_poll(progress, error);
}

static bool convolution_backward(const Operands *o, const Progress *progress, Error *error) {
    return convolve_backward(convolution_of(o), o->dy, o->dx[0], error) &&
           progress_poll(progress, error);
}

static DeltaRule rule_of(const Operands *o) {
    return (DeltaRule){&architecture_of(o)->delta_net,
                       o->stage->windows,
                       o->stage->length,
                       o->x[0],
                       o->x[1],
                       o->x[2],
                       o->own->weight,
                       o->own->bias};
}

static bool rule_forward(const Operands *o, const Progress *progress, Error *error) {
    DeltaRule rule = rule_of(o);
    return delta_rule_forward(&rule, o->y, error) && progress_poll(progress, error);
}

static bool rule_backward(const Operands *o, const Progress *progress, Error *error) {
    DeltaRule rule = rule_of(o);
    return delta_rule_backward(&rule, o->dy, o->dx, error) && progress_poll(progress, error);
}

/* Eight operations for each entry of the state, at about half a matmul's rate. */
static double rule_cost(const Architecture *a, const Step *step, size_t length) {
    (void)length;
    return 16 * (double)a->delta_net.key_width * (double)step->width;
}

static Router router_of(const Operands *o) {
    return (Router){&architecture_of(o)->experts,
                    o->step->slot == SLOT_ROUTER_BIAS ? o->own->weight : NULL,
                    o->step->slot == SLOT_ROUTER_SCALE ? o->own->weight : NULL};
}

static void route_forward(const Operands *o) {
    route_row(router_of(o), o->x[0], o->y);
}

static void route_backward(const Operands *o) {
    route_row_backward(router_of(o), o->x[0], o->y, o->dy, o->dx[0]);
}

static Mixture mixture_of(const Operands *o) {
    o->stage->expert_pass->substitutes = substitutes_of(o);
    return (Mixture){o->stage->expert_pass, batch_tokens(o), o->x[0], o->x[1],
                     o->stage->expert_values};
}

static bool experts_forward(const Operands *o, const Progress *progress, Error *error) {
    return mixture_forward(mixture_of(o), o->y, progress, error);
}

static bool experts_backward(const Operands *o, const Progress *progress, Error *error) {
    return mixture_backward(mixture_of(o), o->dy, o->dx[0], o->dx[1], progress, error);
}

/* Each batch widens every expert again. */
static double experts_cost(const Architecture *a, const Step *step, size_t length) {
    double widening =
        PER_WIDENED_WEIGHT * (double)a->experts.count / (double)(stage_batch(length) * length);
    return EXPERT_PARTS * (double)(step->width * a->experts.width) *
           (2 * (double)a->experts.chosen + widening);
}

static void activation_forward(const Operands *o) {
    activation_row(o->step->activation, o->x[0], o->step->width, o->y);
}

static void activation_backward(const Operands *o) {
    activation_row_backward(o->step->activation, o->x[0], o->dy, o->step->width, o->dx[0]);
}

static size_t activation_fold(const Program *program, const Step *step, Fold *fold) {
    (void)program, (void)fold;
    return step->activation == ACTIVATION_RELU ? step->inputs[0] : 0;
}

static void multiply_forward(const Operands *o) {
    if (input_width(o, 0) == o->step->width)
        multiply_row(o->x[0], o->x[1], o->step->width, o->y);
    else
        scale_row(o->x[1], o->x[0][0], o->step->width, o->y);
}

static void multiply_backward(const Operands *o) {
    if (input_width(o, 0) == o->step->width) {
        multiply_row_backward(o->x[1], o->dy, o->step->width, o->dx[0]);
        multiply_row_backward(o->x[0], o->dy, o->step->width, o->dx[1]);
    } else {
        o->dx[0][0] += dot_row(o->x[1], o->dy, o->step->width);
        add_scaled_row(o->dy, o->x[0][0], o->step->width, o->dx[1]);
    }
}

static size_t multiply_fold(const Program *program, const Step *step, Fold *fold) {
    (void)program, (void)fold;
    return step->inputs[1];
}

static float scale_of(const Operands *o) {
    return o->own->weight ? o->own->weight[0] : (float)o->step->scale;
}

static void scale_forward(const Operands *o) {
    scale_row(o->x[0], scale_of(o), o->step->width, o->y);
}

static void scale_backward(const Operands *o) {
    add_scaled_row(o->dy, scale_of(o), o->step->width, o->dx[0]);
}

static void add_forward(const Operands *o) {
    add_row(o->x[0], o->x[1], o->step->width, o->y);
}

static void add_backward(const Operands *o) {
    add_row(o->dx[0], o->dy, o->step->width, o->dx[0]);
    add_row(o->dx[1], o->dy, o->step->width, o->dx[1]);
}

const OperationRow operations[] = {
    [OP_NORM] = {1, norm_forward, norm_backward, .fold = norm_fold},
    [OP_LINEAR] = {1, .forward = matmul_forward, matmul_backward, matmul_cost, matmul_fold,
                   .needs = NEEDS_NOTHING},
    [OP_PROJECT] = {1, .forward = matmul_forward, matmul_backward, matmul_cost,
                    .needs = NEEDS_NOTHING},
    [OP_SELECT] = {1, select_forward, select_backward, .fold = select_fold, .needs = NEEDS_NOTHING},
    [OP_REPLACE] = {2, .forward_token = replace_forward, replace_backward, .needs = NEEDS_NOTHING},
    [OP_LOOK_UP] = {1, .forward_token = look_up_forward, look_up_backward, .needs = NEEDS_NOTHING},
    [OP_ROPE] = {1, .forward_token = rope_forward, rope_backward, .needs = NEEDS_NOTHING},
    [OP_ATTENTION] = {3, .forward = attend_forward, attend_backward, attend_cost, attend_fold},
    [OP_CONVOLVE] = {1, .forward = convolution_forward, convolution_backward},
    [OP_DELTA_RULE] = {3, .forward = rule_forward, rule_backward, rule_cost},
    [OP_ROUTE] = {1, .forward_token = route_forward, route_backward, .needs = NEEDS_OWN_RUN},
    [OP_EXPERTS] = {2, .forward = experts_forward, experts_backward, experts_cost,
                    .needs = NEEDS_OWN_RUN},
    [OP_ACTIVATION] = {1, activation_forward, activation_backward, .fold = activation_fold},
    [OP_MULTIPLY] = {2, multiply_forward, multiply_backward, .fold = multiply_fold},
    [OP_SCALE] = {1, .forward_token = scale_forward, scale_backward, .needs = NEEDS_NOTHING},
    [OP_ADD] = {2, .forward_token = add_forward, add_backward, .needs = NEEDS_NOTHING},
};
