#include "forward/experts.h"

#include <string.h>

#include "base/memory.h"
#include "format/tensor.h"
#include "forward/loaded_linear.h"
#include "forward/pointwise.h"

ExpertPass *expert_pass_new(const Model *model, size_t stage, size_t capacity, Precision precision,
                            Error *error) {
    size_t outer = model->architecture.width, inner = model->architecture.experts.width;
    size_t widened = precision == PRECISION_F32 ? outer * inner : 0;
    size_t floats = capacity * (2 * outer + 6 * inner + 2) + widened;
    ExpertPass *pass =
        memory_new(1, sizeof *pass + capacity * sizeof(size_t) + floats * sizeof(float), error);
    if (!pass)
        return NULL;
    *pass = (ExpertPass){model, stage, .precision = precision, .tokens = (size_t *)(pass + 1)};
    const struct {
        float **array;
        size_t width;
    } arrays[] = {{&pass->x, outer},
                  {&pass->gradients[EXPERT_DOWN], outer},
                  {&pass->gate, inner},
                  {&pass->up, inner},
                  {&pass->hidden, inner},
                  {&pass->d_hidden, inner},
                  {&pass->gradients[EXPERT_GATE], inner},
                  {&pass->gradients[EXPERT_UP], inner},
                  {&pass->weights, 1},
                  {&pass->d_weights, 1}};
    pass->matrix = (float *)(pass->tokens + capacity);
    float *next = pass->matrix + widened;
    for (size_t i = 0; i < COUNT_OF(arrays); next += capacity * arrays[i++].width)
        *arrays[i].array = next;
    return pass;
}

void expert_pass_route(ExpertPass *pass, size_t expert, const float *routing, size_t tokens) {
    size_t experts = pass->model->architecture.experts.count;
    pass->expert = expert;
    pass->count = 0;
    for (size_t t = 0; t < tokens; t++)
        if (routing[t * experts + expert] != 0) {
            pass->weights[pass->count] = routing[t * experts + expert];
            pass->tokens[pass->count++] = t;
        }
}

static void gather_rows(const ExpertPass *pass, const float *from, float *to) {
    size_t width = pass->model->architecture.width;
#pragma omp parallel for
    for (size_t i = 0; i < pass->count; i++)
        memcpy(to + i * width, from + pass->tokens[i] * width, width * sizeof *to);
}

/* `scales` is by token of the pass, or NULL. */
static void scatter_rows(const ExpertPass *pass, const float *from, const float *scales,
                         float *to) {
    size_t width = pass->model->architecture.width;
#pragma omp parallel for
    for (size_t i = 0; i < pass->count; i++)
        add_scaled_row(from + i * width, scales ? scales[i] : 1, width,
                       to + pass->tokens[i] * width);
}

void expert_pass_gather(ExpertPass *pass, const float *x) {
    gather_rows(pass, x, pass->x);
}

typedef enum { FORWARD, BACKWARD } Direction;

/* `shared` is for products of one input; it may be NULL. */
static bool multiply(const ExpertPass *pass, ExpertPart part, Direction direction,
                     PackedInput *shared, const float *from, float *to, const Progress *progress,
                     Error *error) {
    const Layer *layer =
        &pass->model->layers[model_expert_layer(pass->model, pass->stage, pass->expert, part)];
    if (pass->precision == PRECISION_F32) {
        tensor_widen_all(layer->weight, layer->transposed, pass->matrix);
        Linear widened = {pass->matrix, NULL, layer->rows, layer->columns};
        return (direction == FORWARD ? linear_forward : linear_backward)(widened, from, pass->count,
                                                                         to, progress, error);
    }
    LoadedLinear linear;
    PackedInput own = {0};
    bool ok = loaded_linear_open(&linear, layer->weight, layer->transposed, pass->precision, error);
    ok = ok && (direction == FORWARD ? loaded_linear_forward : loaded_linear_backward)(
                   &linear, shared ? shared : &own, from, pass->count, to, progress, error);
    packed_input_release(&own);
    loaded_linear_close(&linear);
    return ok;
}

static bool project(const ExpertPass *pass, ExpertPart part, PackedInput *shared, const float *x,
                    float *y, const Progress *progress, Error *error) {
    size_t place = part * pass->model->architecture.experts.count + pass->expert;
    const Substitute *substitute = pass->substitutes ? pass->substitutes[place] : NULL;
    return substitute ? substitute->forward(substitute, x, pass->count, y, progress, error)
                      : multiply(pass, part, FORWARD, shared, x, y, progress, error);
}

bool expert_pass_hidden(ExpertPass *pass, const Progress *progress, Error *error) {
    const Architecture *a = &pass->model->architecture;
    size_t width = a->experts.width;
    PackedInput input = {0};
    bool ok = project(pass, EXPERT_GATE, &input, pass->x, pass->gate, progress, error) &&
              project(pass, EXPERT_UP, &input, pass->x, pass->up, progress, error);
    packed_input_release(&input);
    if (!ok)
        return false;
#pragma omp parallel for
    for (size_t at = 0; at < pass->count * width; at += width) {
        activation_row(a->activation, pass->gate + at, width, pass->hidden + at);
        multiply_row(pass->hidden + at, pass->up + at, width, pass->hidden + at);
    }
    return true;
}

bool expert_pass_gradients(ExpertPass *pass, const float *dy, const Progress *progress,
                           Error *error) {
    const Architecture *a = &pass->model->architecture;
    size_t width = a->experts.width;
    float *d_output = pass->gradients[EXPERT_DOWN];
    gather_rows(pass, dy, d_output);
    memset(pass->d_hidden, 0, pass->count * width * sizeof(float));
    if (!multiply(pass, EXPERT_DOWN, BACKWARD, NULL, d_output, pass->d_hidden, progress, error))
        return false;
#pragma omp parallel for
    for (size_t i = 0; i < pass->count; i++) {
        const float *gate = pass->gate + i * width, *up = pass->up + i * width;
        float *d_hidden = pass->d_hidden + i * width;
        float *d_gate = pass->gradients[EXPERT_GATE] + i * width,
              *d_up = pass->gradients[EXPERT_UP] + i * width;
        activation_row(a->activation, gate, width, d_up);
        multiply_row(d_up, d_hidden, width, d_up);
        pass->d_weights[i] = dot_row(d_up, up, width);
        multiply_row(d_hidden, up, width, d_hidden);
        memset(d_gate, 0, width * sizeof *d_gate);
        activation_row_backward(a->activation, gate, d_hidden, width, d_gate);
        scale_row(d_gate, pass->weights[i], width, d_gate);
        scale_row(d_up, pass->weights[i], width, d_up);
        scale_row(d_output + i * a->width, pass->weights[i], a->width, d_output + i * a->width);
    }
    return true;
}

/* Turns to an expert, whose gate and up lie at *kept. False if it has no tokens. */
static bool turn_to(Mixture *m, size_t expert) {
    ExpertPass *pass = m->pass;
    expert_pass_route(pass, expert, m->routing, m->tokens);
    size_t size = pass->count * pass->model->architecture.experts.width;
    pass->gate = m->kept;
    pass->up = m->kept + size;
    m->kept += 2 * size;
    return pass->count > 0;
}

bool mixture_forward(Mixture mixture, float *y, const Progress *progress, Error *error) {
    ExpertPass *pass = mixture.pass;
    const Architecture *a = &pass->model->architecture;
    float *output = pass->gradients[EXPERT_DOWN];
    memset(y, 0, mixture.tokens * a->width * sizeof *y);
    for (size_t expert = 0; expert < a->experts.count; expert++) {
        if (!turn_to(&mixture, expert))
            continue;
        expert_pass_gather(pass, mixture.x);
        if (!expert_pass_hidden(pass, progress, error) ||
            !project(pass, EXPERT_DOWN, NULL, pass->hidden, output, progress, error))
            return false;
        scatter_rows(pass, output, pass->weights, y);
    }
    return true;
}

bool mixture_backward(Mixture mixture, const float *dy, float *dx, float *d_routing,
                      const Progress *progress, Error *error) {
    ExpertPass *pass = mixture.pass;
    const Architecture *a = &pass->model->architecture;
    for (size_t expert = 0; expert < a->experts.count; expert++) {
        if (!turn_to(&mixture, expert))
            continue;
        if (!expert_pass_gradients(pass, dy, progress, error))
            return false;
        memset(pass->x, 0, pass->count * a->width * sizeof(float));
        for (ExpertPart part = EXPERT_GATE; part <= EXPERT_UP; part++)
            if (!multiply(pass, part, BACKWARD, NULL, pass->gradients[part], pass->x, progress,
                          error))
                return false;
        scatter_rows(pass, pass->x, NULL, dx);
        for (size_t i = 0; i < pass->count; i++)
            d_routing[pass->tokens[i] * a->experts.count + expert] += pass->d_weights[i];
    }
    return true;
}
