/* Experts, one at a time, each on the tokens that are routed to it. Their weights are widened or
 * packed as they are used, so a block takes the memory of one. */
#pragma once

#include "forward/precision.h"
#include "forward/substitute.h"
#include "model/model.h"

/* One expert on some tokens. Its arrays have a row for each. */
typedef struct {
    const Model *model;
    size_t stage, expert;
    const Substitute *const *substitutes; /* NULL, or by layer from the block's first expert on */
    Precision precision;
    size_t count;
    size_t *tokens;
    float *weights; /* the router's */
    float *x, *gate, *up, *hidden;
    /* By ExpertPart: the gradient at each layer's output. The last is also room for the output. */
    float *gradients[EXPERT_PARTS];
    float *d_weights;
    float *d_hidden, *matrix;
} ExpertPass;

/* With room for `capacity` tokens. One allocation, released with free. */
ExpertPass *expert_pass_new(const Model *model, size_t stage, size_t capacity, Precision precision,
                            Error *error);

/* Turns to an expert, and to those tokens whose routing[tokens, experts] gives it a weight. */
void expert_pass_route(ExpertPass *pass, size_t expert, const float *routing, size_t tokens);

/* Copies its tokens' rows of the experts' input. */
void expert_pass_gather(ExpertPass *pass, const float *x);
/* After that: gate, up and hidden. */
bool expert_pass_hidden(ExpertPass *pass, const Progress *progress, Error *error);
/* After that: the gradients, from dy of all tokens at the output of the mixture. */
bool expert_pass_gradients(ExpertPass *pass, const float *dy, const Progress *progress,
                           Error *error);

/* All the experts of a block on one batch. */
typedef struct {
    ExpertPass *pass;
    size_t tokens;
    const float *x, *routing;
    float *kept; /* [tokens · chosen, 2 · width]: gate and up, for the backward pass */
} Mixture;

bool mixture_forward(Mixture mixture, float *y, const Progress *progress, Error *error);
/* Adds to dx and d_routing. */
bool mixture_backward(Mixture mixture, const float *dy, float *dx, float *d_routing,
                      const Progress *progress, Error *error);
