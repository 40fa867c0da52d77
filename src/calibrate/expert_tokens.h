/* One expert on a text, and the sums over its tokens. Its H is that of the tokens routed to it,
 * weighted by the router, blended with the H of all tokens, which counts as so many more tokens. So
 * an expert that is seldom chosen, or never, is rounded for the text as a whole. */
#pragma once

#include "calibrate/routed.h"

/* For each of the layer's inputs, the H of all tokens counts as this many tokens, and the diagonal
 * of the blend as this many. An expert sees few tokens, and without the latter GPTQ fits them so
 * closely that it loses to round-to-nearest on other text. */
#ifndef COMMON_TOKENS_PER_INPUT
#define COMMON_TOKENS_PER_INPUT 0.5
#define DIAGONAL_TOKENS_PER_INPUT 4.0
#endif

/* The latest expert that was asked for. It starts zeroed. */
typedef struct {
    size_t stage;
    Blob input, routing;
    ExpertPass *routed;   /* the tokens that the router sends it */
    ExpertPass *everyone; /* tokens evenly spread over the text, whatever the router says */
    bool has_hidden, has_gradients;
    double mean_square_weight; /* of the router, over all that it chooses in the block */
    float *common_h;           /* of the down projection's input, from `everyone` */
} ExpertTokens;

void expert_tokens_close(ExpertTokens *tokens);

/* Turns to the layer's expert, and runs it as far as that layer's input. */
bool expert_tokens_open(ExpertTokens *tokens, const Stream *stream, const Layer *layer,
                        const Progress *progress, Error *error);

/* After that, the gradient at each of its layers' outputs; `source` has the block's. */
bool expert_tokens_trace(ExpertTokens *tokens, const Stream *source, size_t seed,
                         const Progress *progress, Error *error);

/* The tokens that stand for the layer's activations: the routed ones, or `everyone` if none are. */
static inline const ExpertPass *expert_tokens_seen(const ExpertTokens *tokens) {
    return tokens->routed->count ? tokens->routed : tokens->everyone;
}

static inline const float *expert_input(const ExpertPass *pass, const Layer *layer) {
    return layer->slot == SLOT_EXPERT_DOWN ? pass->hidden : pass->x;
}

/* Matrices here are lower triangles. Fills h with the layer's H, or with `by_gradient` the one for
 * `fisher`. `common` is the H of all tokens for gate and up; down has its own. */
bool expert_tokens_hessian(ExpertTokens *tokens, const Layer *layer, const float *common,
                           bool by_gradient, float *h, const Progress *progress, Error *error);

/* Fills G, which comes zeroed; with no tokens, the identity. */
bool expert_tokens_coupling(const ExpertTokens *tokens, const Layer *layer, float *g,
                            const Progress *progress, Error *error);

/* Whether the cache has room for the matrices of every expert. If not, they are made on each use.
 */
bool expert_matrices_are_kept(const Model *model);

/* Fills the values of a layer's TokenSample, which come zeroed. */
bool expert_sample(const Stream *stream, size_t seed, const Layer *layer, float *values,
                   const Progress *progress, Error *error);
