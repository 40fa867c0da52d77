/* An expert's H, fisher, G and token sample against plain float64 sums, on a small random mixture
 * whose experts are stored stacked. */
#include "support.h"

#include <stdio.h>

#include "base/memory.h"
#include "calibrate/curvature.h"
#include "stats/token_sample.h"
#include "study/study_private.h"

enum { WIDTH = 24, INNER = 7, EXPERTS = 6, CHOSEN = 3, STAGE = 1, LENGTH = 9 };

/* The text has no window to spare, so it is the probe too. */
static Study *open_study(size_t tokens, size_t cache_limit) {
    static Path model, cache, text;
    char row[8192] = "{\"input_ids\": [0";
    unsigned short seed[3] = {1, 2, 3};
    size_t used = strlen(row);
    for (size_t t = 1; t < tokens; t++)
        used += (size_t)snprintf(row + used, sizeof row - used, ",%ld", nrand48(seed) % 53);
    used += (size_t)snprintf(row + used, sizeof row - used, "]}\n");
    text = scratch_file("ids.jsonl", row, used);
    model = source_path("tests/data/family/granitemoe");
    cache = scratch_path("cache");
    StudyOptions options = study_options_default();
    options.model = model.text;
    options.cache = cache.text;
    options.calibration = (WordList){{text.text}, 1};
    options.tokens = tokens;
    options.seq_len = size_min(tokens, LENGTH);
    Error error;
    Study *study = study_open(&options, NULL, &error);
    assert_ok(study && study_need_calibration(study, NULL, &error), &error);
    cache_enter(cache_limit);
    cache_leave();
    return study;
}

typedef struct {
    Study *study;
    size_t tokens;
    Blob blobs[ROUTED_KINDS];
    double mean_square_weight;
} Block;

static Block open_block(size_t tokens, size_t cache_limit) {
    Block block = {open_study(tokens, cache_limit), .tokens = tokens};
    Calibration *calibration = &block.study->calibration;
    Error error;
    size_t layer = model_expert_layer(block.study->model, STAGE, 0, EXPERT_GATE);
    assert_ok(curvature_prepare(calibration, layer, PTQ_NEEDS_FISHER, NULL, &error), &error);
    for (RoutedKind kind = 0; kind < ROUTED_KINDS; kind++)
        assert_ok(
            routed_get(&calibration->stream, STAGE, kind, 0, &block.blobs[kind], NULL, &error),
            &error);
    const float *weights = block.blobs[ROUTED_WEIGHTS].data;
    for (size_t i = 0; i < tokens * EXPERTS; i++)
        block.mean_square_weight += pow(weights[i], 2) / (double)(tokens * CHOSEN);
    return block;
}

static void close_block(Block *block) {
    for (RoutedKind kind = 0; kind < ROUTED_KINDS; kind++)
        blob_close(&block->blobs[kind]);
    study_close(block->study);
}

/* A layer's input, and its output's gradient under a router's weight of 1. */
typedef struct {
    double weight, x[WIDTH], g[WIDTH];
} Token;

static Token run_expert(const Block *block, const Layer *layer, size_t index) {
    const Model *model = block->study->model;
    const float *x = (const float *)block->blobs[ROUTED_INPUT].data + index * WIDTH;
    const float *dy = (const float *)block->blobs[ROUTED_GRADIENT].data + index * WIDTH;
    Token token = {
        .weight =
            ((const float *)block->blobs[ROUTED_WEIGHTS].data)[index * EXPERTS + layer->expert]};
    float *matrices[EXPERT_PARTS];
    Error error;
    for (ExpertPart part = 0; part < EXPERT_PARTS; part++)
        matrices[part] = layer_load(
            &model->layers[model_expert_layer(model, STAGE, layer->expert, part)], &error);
    for (size_t c = 0; c < WIDTH; c++) {
        token.x[c] = x[c];
        token.g[c] = dy[c];
    }
    for (size_t i = 0; i < INNER; i++) {
        double gate = 0, up = 0, back = 0;
        for (size_t c = 0; c < WIDTH; c++) {
            gate += (double)matrices[EXPERT_GATE][i * WIDTH + c] * x[c];
            up += (double)matrices[EXPERT_UP][i * WIDTH + c] * x[c];
            back += (double)matrices[EXPERT_DOWN][c * INNER + i] * dy[c];
        }
        double open = 1 / (1 + exp(-gate));
        if (layer->slot == SLOT_EXPERT_DOWN)
            token.x[i] = gate * open * up;
        else
            token.g[i] =
                back *
                (layer->slot == SLOT_EXPERT_UP ? gate * open : up * open * (1 + gate * (1 - open)));
    }
    for (ExpertPart part = 0; part < EXPERT_PARTS; part++)
        free(matrices[part]);
    return token;
}

static double squared_length(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i] * values[i];
    return sum;
}

typedef struct {
    double values[WIDTH * WIDTH], total;
} Gram;

static void add_to(Gram *gram, const double *x, size_t n, double weight) {
    gram->total += weight;
    for (size_t i = 0; i < n * n; i++)
        gram->values[i] += weight * x[i / n] * x[i % n];
}

static void check_blend(const float *found, const Gram *own, const Gram *common, double share,
                        double off_diagonal, size_t n) {
    for (size_t i = 0; i < n * n; i++) {
        double expected = (1 - share) * common->values[i] / common->total +
                          (share > 0 ? share * own->values[i] / own->total : 0);
        assert_near(found[ptq_lower_index(i / n, i % n)],
                    expected * (i % (n + 1) ? off_diagonal : 1),
                    1e-5 * sqrt((double)found[ptq_lower_index(i / n, i / n)] *
                                found[ptq_lower_index(i % n, i % n)]));
    }
}

/* So few tokens are all among those that stand for the text. Gives the routed ones. */
static size_t check_matrices(const Block *block, size_t index) {
    Calibration *calibration = &block->study->calibration;
    const Layer *layer = &block->study->model->layers[index];
    size_t n = layer->columns, m = layer->rows, routed = 0;
    Gram common = {0}, own = {0}, fisher = {0}, coupling = {0};
    for (size_t t = 0; t < block->tokens; t++) {
        Token token = run_expert(block, layer, t);
        routed += token.weight > 0;
        add_to(&common, token.x, n, 1);
        add_to(&own, token.x, n, pow(token.weight, 2));
        add_to(&fisher, token.x, n, token.weight * sqrt(squared_length(token.g, m)));
        add_to(&coupling, token.g, m, pow(token.weight, 2));
    }
    double share =
        own.total / (own.total + COMMON_TOKENS_PER_INPUT * (double)n * block->mean_square_weight);
    double tokens = own.total / block->mean_square_weight + COMMON_TOKENS_PER_INPUT * (double)n;
    double off_diagonal = tokens / (tokens + DIAGONAL_TOKENS_PER_INPUT * (double)n);
    Error error;
    Blob weighted = {0}, g = {0};
    Input *input = calibration_input(calibration, index, NULL, &error);
    assert_ok(input, &error);
    assert_ok(curvature_get(calibration, index, PTQ_NEEDS_FISHER, &weighted, NULL, &error), &error);
    assert_ok(curvature_get(calibration, index, PTQ_NEEDS_COUPLING, &g, NULL, &error), &error);
    assert_int_equal(input_tokens(input), routed ? routed : block->tokens);
    check_blend(input->h, &own, &common, share, off_diagonal, n);
    check_blend(weighted.data, &fisher, &common, share, off_diagonal, n);
    for (size_t r = 0; r < m; r++)
        for (size_t c = 0; c <= r; c++)
            assert_near(((const float *)g.data)[ptq_lower_index(r, c)],
                        routed ? coupling.values[r * m + c] : r == c,
                        1e-4 * sqrt(coupling.values[r * (m + 1)] * coupling.values[c * (m + 1)]));
    input_release(input);
    blob_close(&weighted);
    blob_close(&g);
    return routed;
}

/* Gives the layers that no token reaches. */
static size_t check_experts(size_t tokens, size_t cache_limit, bool are_kept) {
    Block block = open_block(tokens, cache_limit);
    const Model *model = block.study->model;
    size_t first = model_expert_layer(model, STAGE, 0, EXPERT_GATE), idle = 0;
    assert_int_equal(expert_matrices_are_kept(model), are_kept);
    for (size_t place = first; place < first + (size_t)EXPERT_PARTS * EXPERTS; place++)
        idle += check_matrices(&block, model_work_order(model, place)) == 0;
    close_block(&block);
    return idle;
}

static void matrices_follow_their_definition_kept_or_not(void **state) {
    (void)state;
    check_experts(LENGTH, 100000, false);
    check_experts(LENGTH, CACHE_DEFAULT_LIMIT, true);
    check_experts(LENGTH, CACHE_DEFAULT_LIMIT, true);
}

static void an_idle_expert_has_the_h_of_all_tokens(void **state) {
    (void)state;
    assert_true(check_experts(2, CACHE_DEFAULT_LIMIT, true) > 0);
}

/* In Σ ‖g‖²·‖x‖², which is the predicted KL of an error that has no direction. */
static void a_sample_stands_for_the_routed_tokens(void **state) {
    (void)state;
    enum { TOKENS = 100 * LENGTH };
    Block block = open_block(TOKENS, CACHE_DEFAULT_LIMIT);
    const Model *model = block.study->model;
    for (ExpertPart part = 0; part < EXPERT_PARTS; part++) {
        double exact = 0, sampled = 0;
        for (size_t expert = 0; expert < EXPERTS; expert++) {
            size_t index = model_expert_layer(model, STAGE, expert, part);
            const Layer *layer = &model->layers[index];
            for (size_t t = 0; t < TOKENS; t++) {
                Token token = run_expert(&block, layer, t);
                exact += pow(token.weight, 2) * squared_length(token.g, layer->rows) *
                         squared_length(token.x, layer->columns) / TOKENS;
            }
            Sensitivity sample = {0};
            Error error;
            assert_ok(sensitivity_get(&sample, &block.study->probe, 0, index, NULL, &error),
                      &error);
            for (size_t i = 0; i < SAMPLED_TOKENS * layer->rows; i++)
                for (size_t c = 0; c < layer->columns; c++)
                    sampled += sample.sampled_weights[i] *
                               pow(sample.sampled_inputs[i / layer->rows * layer->columns + c], 2);
            sensitivity_close(&sample);
        }
        assert_near(sampled / exact, 1, 0.15);
    }
    close_block(&block);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matrices_follow_their_definition_kept_or_not),
        cmocka_unit_test(an_idle_expert_has_the_h_of_all_tokens),
        cmocka_unit_test(a_sample_stands_for_the_routed_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
