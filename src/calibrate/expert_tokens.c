#include "calibrate/expert_tokens.h"

#include <gsl/gsl_rng.h>
#include <gsl/gsl_sort_double.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "forward/matmul.h"
#include "forward/pointwise.h"
#include "ptq/lower.h"

enum {
    EVERYONE_PER_INPUT = 2, /* tokens that stand for all in the down projection's H */
    STRAY_TOKENS = 4,       /* in a sample: they stand for one token that might yet be routed */
    CACHE_SHARE = 2,
};

static void drop_expert(ExpertTokens *tokens) {
    free(tokens->routed);
    free(tokens->everyone);
    free(tokens->common_h);
    tokens->routed = tokens->everyone = NULL;
    tokens->common_h = NULL;
    tokens->has_hidden = tokens->has_gradients = false;
}

void expert_tokens_close(ExpertTokens *tokens) {
    drop_expert(tokens);
    blob_close(&tokens->input);
    blob_close(&tokens->routing);
}

static bool open_block(ExpertTokens *tokens, const Stream *stream, size_t stage,
                       const Progress *progress, Error *error) {
    if (tokens->routing.data && tokens->stage == stage)
        return true;
    /* In sequence, fetching them may calibrate earlier blocks through these very tokens. */
    Blob input, routing = {0};
    bool ok = routed_get(stream, stage, ROUTED_INPUT, 0, &input, progress, error) &&
              routed_get(stream, stage, ROUTED_WEIGHTS, 0, &routing, progress, error);
    expert_tokens_close(tokens);
    *tokens = (ExpertTokens){.stage = stage, .input = input, .routing = routing};
    if (!ok)
        return false;
    double chosen =
        (double)(windows_tokens(stream->windows) * stream->model->architecture.experts.chosen);
    for (const float *w = routing.data; w < (const float *)routing.data + routing.size / sizeof *w;
         w++)
        tokens->mean_square_weight += *w * *w / chosen;
    return true;
}

/* Adds tokens from all over the text. Those that start a window are passed over where there is a
 * choice: their massive activations would stand for too many others. */
static void add_spread_tokens(ExpertPass *pass, const Windows *windows, size_t count,
                              float weight) {
    size_t all = windows_tokens(windows);
    for (size_t i = 0; i < count; i++) {
        size_t token = (2 * i + 1) * all / (2 * count);
        pass->weights[pass->count] = weight;
        pass->tokens[pass->count++] =
            token + (token % windows->length == 0 && count < all && token + 1 < all);
    }
}

static bool open_expert(ExpertTokens *tokens, const Stream *stream, const Layer *layer,
                        Error *error) {
    const Experts *experts = &stream->model->architecture.experts;
    const float *routing = tokens->routing.data;
    size_t all = windows_tokens(stream->windows), routed = 0;
    size_t spread = size_min(all, EVERYONE_PER_INPUT * experts->width);
    for (size_t t = 0; t < all; t++)
        routed += routing[t * experts->count + layer->expert] != 0;
    drop_expert(tokens);
    tokens->everyone =
        expert_pass_new(stream->model, layer->stage, spread, stream->precision, error);
    tokens->routed = tokens->everyone ? expert_pass_new(stream->model, layer->stage, routed,
                                                        stream->precision, error)
                                      : NULL;
    if (!tokens->routed)
        return false;
    expert_pass_route(tokens->routed, layer->expert, routing, all);
    expert_pass_gather(tokens->routed, tokens->input.data);
    tokens->everyone->expert = layer->expert;
    add_spread_tokens(tokens->everyone, stream->windows, spread, 1);
    expert_pass_gather(tokens->everyone, tokens->input.data);
    return true;
}

static bool find_hidden(ExpertTokens *tokens, const Progress *progress, Error *error) {
    tokens->has_hidden = tokens->has_hidden || tokens->routed->count == 0 ||
                         expert_pass_hidden(tokens->routed, progress, error);
    return tokens->has_hidden;
}

/* lower = scale · Σ weights[t]·x·xᵀ over x[the pass's tokens, n]; NULL weights are ones. */
static bool sum_products(const ExpertPass *pass, const float *x, const float *weights, size_t n,
                         float scale, float *lower, const Progress *progress, Error *error) {
    size_t count = pass->count;
    AUTO_FREE float *square = memory_new(n * n, sizeof *square, error);
    if (!square)
        return false;
    if (count > 0 && !(weights ? gram_add_weighted(square, x, weights, count, n, pass->precision,
                                                   progress, error)
                               : gram_add(square, x, count, n, pass->precision, progress, error)))
        return false;
    ptq_lower_pack(square, n, scale, lower);
    return true;
}

static bool find_common_h(ExpertTokens *tokens, size_t n, const Progress *progress, Error *error) {
    ExpertPass *everyone = tokens->everyone;
    if (tokens->common_h)
        return true;
    float *h = memory_floats(ptq_lower_count(n), 1, error);
    if (!h || !expert_pass_hidden(everyone, progress, error) ||
        !sum_products(everyone, everyone->hidden, NULL, n, 1 / (float)everyone->count, h, progress,
                      error)) {
        free(h);
        return false;
    }
    tokens->common_h = h;
    return true;
}

bool expert_tokens_open(ExpertTokens *tokens, const Stream *stream, const Layer *layer,
                        const Progress *progress, Error *error) {
    if (!open_block(tokens, stream, layer->stage, progress, error))
        return false;
    if ((!tokens->routed || tokens->routed->expert != layer->expert) &&
        !open_expert(tokens, stream, layer, error))
        return false;
    return layer->slot != SLOT_EXPERT_DOWN ||
           (find_hidden(tokens, progress, error) &&
            find_common_h(tokens, layer->columns, progress, error));
}

static bool trace(ExpertPass *pass, const Stream *source, size_t seed, const Progress *progress,
                  Error *error) {
    Blob gradient;
    bool ok = routed_get(source, pass->stage, ROUTED_GRADIENT, seed, &gradient, progress, error) &&
              expert_pass_gradients(pass, gradient.data, progress, error);
    blob_close(&gradient);
    return ok;
}

bool expert_tokens_trace(ExpertTokens *tokens, const Stream *source, size_t seed,
                         const Progress *progress, Error *error) {
    if (tokens->has_gradients || tokens->routed->count == 0)
        return true;
    tokens->has_gradients = find_hidden(tokens, progress, error) &&
                            trace(tokens->routed, source, seed, progress, error);
    return tokens->has_gradients;
}

static const float *gradient_of(const ExpertPass *pass, const Layer *layer) {
    return pass->gradients[layer->slot - SLOT_EXPERT_GATE];
}

static void shrink_to_diagonal(float *h, size_t n, double tokens) {
    float kept = (float)(tokens / (tokens + DIAGONAL_TOKENS_PER_INPUT * (double)n));
    for (size_t i = 0; i < n; i++)
        scale_row(h + ptq_lower_count(i), kept, i, h + ptq_lower_count(i));
}

bool expert_tokens_hessian(ExpertTokens *tokens, const Layer *layer, const float *common,
                           bool by_gradient, float *h, const Progress *progress, Error *error) {
    const ExpertPass *pass = tokens->routed;
    size_t n = layer->columns;
    AUTO_FREE float *weights = memory_floats(pass->count, 1, error);
    if (!weights)
        return false;
    multiply_row(pass->weights, pass->weights, pass->count, weights);
    double own = 0, total = 0,
           prior = COMMON_TOKENS_PER_INPUT * (double)n * tokens->mean_square_weight;
    for (size_t t = 0; t < pass->count; t++)
        own += weights[t];
    if (by_gradient)
        row_norms(gradient_of(pass, layer), pass->count, layer->rows, weights);
    for (size_t t = 0; t < pass->count; t++)
        total += weights[t];
    double share = own > 0 ? own / (own + prior) : 0;
    if (!sum_products(pass, expert_input(pass, layer), weights, n,
                      total == 0 ? 0 : (float)(share / total), h, progress, error))
        return false;
    /* A gradient that is zero on routed tokens stays so, and is reported as in any layer. */
    if (total != 0 || own == 0)
        add_scaled_row(layer->slot == SLOT_EXPERT_DOWN ? tokens->common_h : common,
                       (float)(1 - share), ptq_lower_count(n), h);
    shrink_to_diagonal(h, n, (own + prior) / tokens->mean_square_weight);
    return true;
}

bool expert_tokens_coupling(const ExpertTokens *tokens, const Layer *layer, float *g,
                            const Progress *progress, Error *error) {
    const ExpertPass *pass = tokens->routed;
    if (pass->count > 0)
        return sum_products(pass, gradient_of(pass, layer), NULL, layer->rows, 1, g, progress,
                            error);
    for (size_t r = 0; r < layer->rows; r++)
        g[ptq_lower_index(r, r)] = 1;
    return true;
}

bool expert_matrices_are_kept(const Model *model) {
    double bytes = 0;
    for (size_t stage = 0; stage < model->stage_count; stage++)
        for (ExpertPart part = 0; model_experts_step(model, stage) && part < EXPERT_PARTS; part++) {
            const Layer *layer = &model->layers[model_expert_layer(model, stage, 0, part)];
            double rows = (double)layer->rows, columns = (double)layer->columns;
            double input = part == EXPERT_UP ? 0
                                             : sizeof(float) * columns * columns / 2 +
                                                   2 * (double)profile_size(layer->columns);
            bytes += (double)model->architecture.experts.count *
                     (input + sizeof(float) * (rows * rows + columns * columns) / 2);
        }
    return CACHE_SHARE * bytes <= (double)cache_limit();
}

/* Priority sampling, as in a TokenSample, by what is known without running the expert. Keeps those
 * of the pass's tokens that are drawn, and sets how many each stands for. */
static bool draw_tokens(ExpertPass *pass, const float *gradient, unsigned long seed,
                        double *stands_for, Error *error) {
    enum { DRAWN = SAMPLED_TOKENS - STRAY_TOKENS };
    size_t count = pass->count, width = pass->model->architecture.width, order[DRAWN + 1];
    for (size_t i = 0; i < DRAWN; i++)
        stands_for[i] = 1;
    if (count <= DRAWN)
        return true;
    AUTO_FREE double *importance = memory_new(2 * count, sizeof *importance, error);
    gsl_rng *random = importance ? gsl_rng_alloc(gsl_rng_taus2) : NULL;
    if (!random)
        return error_set(error, "out of memory");
    gsl_rng_set(random, seed);
    double *priority = importance + count;
    for (size_t i = 0; i < count; i++) {
        const float *g = gradient + pass->tokens[i] * width;
        importance[i] = (double)pass->weights[i] * pass->weights[i] * dot_row(g, g, width);
        priority[i] = importance[i] / gsl_rng_uniform_pos(random);
    }
    gsl_rng_free(random);
    gsl_sort_largest_index(order, DRAWN + 1, priority, 1, count);
    double threshold = priority[order[DRAWN]];
    pass->count = 0;
    for (size_t i = 0; i < count && pass->count < DRAWN; i++)
        if (priority[i] > threshold) {
            stands_for[pass->count] = fmax(1, threshold / importance[i]);
            pass->weights[pass->count] = pass->weights[i];
            pass->tokens[pass->count++] = pass->tokens[i];
        }
    return true;
}

static bool run_sample(ExpertPass *pass, const Stream *stream, size_t seed, const Layer *layer,
                       double *stands_for, const Progress *progress, Error *error) {
    ExpertTokens block = {0};
    Blob gradient = {0};
    bool ok = open_block(&block, stream, layer->stage, progress, error) &&
              routed_get(stream, layer->stage, ROUTED_GRADIENT, seed, &gradient, progress, error);
    if (ok) {
        expert_pass_route(pass, layer->expert, block.routing.data, windows_tokens(stream->windows));
        ok = draw_tokens(pass, gradient.data,
                         (seed * BLOCK_LIMIT + layer->stage) * EXPERT_LIMIT + layer->expert + 1,
                         stands_for, error);
    }
    if (ok) {
        for (size_t i = 0; i < STRAY_TOKENS; i++)
            stands_for[pass->count + i] = 1.0 / STRAY_TOKENS;
        add_spread_tokens(pass, stream->windows, STRAY_TOKENS,
                          (float)sqrt(block.mean_square_weight));
        expert_pass_gather(pass, block.input.data);
        ok = expert_pass_hidden(pass, progress, error) &&
             expert_pass_gradients(pass, gradient.data, progress, error);
    }
    blob_close(&gradient);
    expert_tokens_close(&block);
    return ok;
}

bool expert_sample(const Stream *stream, size_t seed, const Layer *layer, float *values,
                   const Progress *progress, Error *error) {
    size_t all = windows_tokens(stream->windows);
    double stands_for[SAMPLED_TOKENS];
    AUTO_FREE ExpertPass *pass =
        expert_pass_new(stream->model, layer->stage, all + STRAY_TOKENS, stream->precision, error);
    if (!pass || !run_sample(pass, stream, seed, layer, stands_for, progress, error))
        return false;
    memcpy(values, expert_input(pass, layer), pass->count * layer->columns * sizeof *values);
    const float *g = gradient_of(pass, layer);
    float *weights = values + SAMPLED_TOKENS * layer->columns;
    for (size_t t = 0; t < pass->count; t++)
        for (size_t at = t * layer->rows; at < (t + 1) * layer->rows; at++)
            weights[at] = g[at] * g[at] * (float)(stands_for[t] / (double)all);
    return true;
}
