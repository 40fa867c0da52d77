#include "support.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/vector.h"
#include "format/tensor.h"
#include "forward/embed.h"
#include "forward/head.h"
#include "forward/matmul.h"
#include "forward/pointwise.h"
#include "forward/stage.h"
#include "ptq/lower.h"

/* A checkpoint from tests/reference/make_families.py, run up to its logits. */
typedef struct {
    Model *model;
    TensorSet expected;
    Precision precision;
    size_t windows, length, tokens;
    float *embedded, *head, *logits;
    Stage *stages[6];
    float *outputs[6];
} Run;

static float *expected_values(const Run *run, const char *name) {
    Error error;
    const Tensor *tensor = tensors_find(&run->expected, name);
    assert_non_null(tensor);
    float *values = tensor_load(tensor, false, &error);
    assert_ok(values, &error);
    return values;
}

static void embed_ids(Run *run) {
    Error error;
    float *stored = expected_values(run, "ids");
    int32_t *ids = memory_new(run->tokens, sizeof *ids, &error);
    for (size_t t = 0; t < run->tokens; t++)
        ids[t] = (int32_t)stored[t];
    run->embedded =
        memory_floats(run->tokens, state_layout(&run->model->architecture).width, &error);
    assert_ok(embed(run->model, ids, run->tokens, run->length, run->embedded, &error), &error);
    free(stored);
    free(ids);
}

static Run run_family(const char *family, Precision precision) {
    Error error;
    Run run = {.precision = precision};
    char leaf[128];
    text_format(leaf, sizeof leaf, "tests/data/family/%s", family);
    run.model = model_open(source_path(leaf).text, false, NULL, &error);
    assert_ok(run.model, &error);
    text_format(leaf, sizeof leaf, "tests/data/family/%s/expected.safetensors", family);
    assert_ok(tensors_add_file(&run.expected, source_path(leaf).text, &error), &error);
    const Tensor *ids = tensors_find(&run.expected, "ids");
    run.windows = ids->shape[0];
    run.length = ids->shape[1];
    run.tokens = ids->elements;
    embed_ids(&run);

    float *hidden = run.embedded;
    assert_true(run.model->stage_count <= COUNT_OF(run.stages));
    for (size_t i = 0; i < run.model->stage_count; i++) {
        Stage *stage = run.stages[i] = stage_new(run.model, i, run.length, precision, &error);
        assert_ok(stage, &error);
        size_t last = run.model->stages[i].count;
        assert_ok(stage_forward(stage, hidden, run.windows, last, NULL, &error), &error);
        hidden = run.outputs[i] =
            memory_floats(run.tokens, state_layout(&run.model->architecture).width, &error);
        stage_copy_value(stage, last, hidden);
    }
    const Layer *head = &run.model->layers[run.model->head_layer];
    run.head = layer_load(head, &error);
    run.logits = memory_floats(run.tokens, head->rows, &error);
    assert_ok(linear_forward((Linear){run.head, NULL, head->rows, head->columns}, hidden,
                             run.tokens, run.logits, NULL, &error),
              &error);
    finish_logits(&run.model->architecture, run.logits, run.tokens);
    return run;
}

static void finish(Run *run) {
    for (size_t i = 0; i < COUNT_OF(run->stages); i++) {
        stage_free(run->stages[i]);
        free(run->outputs[i]);
    }
    free(run->embedded);
    free(run->head);
    free(run->logits);
    tensors_free(&run->expected);
    model_free(run->model);
}

/* The gradient at the head's input, where each position's label is its own token. */
static float *head_gradient(Run *run) {
    Error error;
    const Layer *head = &run->model->layers[run->model->head_layer];
    float *ids = expected_values(run, "ids");
    for (size_t t = 0; t < run->tokens; t++) {
        float *row = run->logits + t * head->rows;
        AUTO_FREE float *p = memory_copy_floats(row, head->rows, &error);
        softmax_row(p, head->rows, 1);
        p[(size_t)ids[t]] -= 1;
        for (size_t v = 0; v < head->rows; v++)
            row[v] = p[v] * logit_slope(&run->model->architecture, row[v]);
    }
    float *gradient = memory_new(run->tokens * state_layout(&run->model->architecture).width,
                                 sizeof *gradient, &error);
    assert_ok(linear_backward((Linear){run->head, NULL, head->rows, head->columns}, run->logits,
                              run->tokens, gradient, NULL, &error),
              &error);
    free(ids);
    return gradient;
}

static void check_mean_squares(const Run *run, const Layer *layer, size_t value) {
    Error error;
    AUTO_FREE float *gradient = memory_floats(run->tokens, layer->rows, &error);
    stage_copy_gradient(run->stages[0], value, gradient);
    char name[2 * TENSOR_MAX_NAME];
    /* A wrapper's modules have another prefix in transformers than on disk. */
    text_format(name, sizeof name, ".0.%s.squares", layer->name + layer->projection);
    size_t found = 0;
    while (found + 1 < run->expected.count &&
           !text_ends_with(run->expected.tensors[found].name, name))
        found++;
    assert_true(text_ends_with(run->expected.tensors[found].name, name));
    float *expected = expected_values(run, run->expected.tensors[found].name);
    for (size_t r = 0; r < layer->rows; r++) {
        double sum = 0;
        for (size_t t = 0; t < run->tokens; t++)
            sum += pow(gradient[t * layer->rows + r], 2);
        assert_near(sum / (double)run->tokens, expected[r], 1e-4 * expected[r]);
    }
    free(expected);
}

static void check_gradients(Run *run) {
    Error error;
    size_t count = run->tokens * run->model->architecture.embedding_width;
    float *gradient = head_gradient(run), *expected = expected_values(run, "gradient");
    for (size_t index = run->model->stage_count; index-- > 0;) {
        const Program *program = &run->model->stages[index];
        assert_ok(stage_backward(run->stages[index], gradient, NULL, &error), &error);
        for (size_t i = 0; index == 0 && i < program->count; i++)
            if (program->steps[i].operation == OP_LINEAR)
                check_mean_squares(run, &run->model->layers[program->steps[i].layer], i + 1);
        stage_copy_gradient(run->stages[index], 0, gradient);
    }
    float *of_vectors = embed_widen_backward(run->model, gradient, run->tokens, &error);
    free(gradient);
    gradient = of_vectors;
    double peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmax(peak, fabsf(expected[i]));
    assert_true(peak > 0.1);
    for (size_t i = 0; i < count; i++)
        assert_near(gradient[i], expected[i], 2e-5 * peak);
    free(gradient);
    free(expected);
}

static void assert_same_copies(const Run *run, const Stage *other, size_t value,
                               void (*copy)(const Stage *, size_t, float *)) {
    Error error;
    size_t index = stage_index(other);
    size_t count = run->tokens * program_width(&run->model->stages[index], value);
    AUTO_FREE float *both = memory_floats(2, count, &error);
    copy(run->stages[index], value, both);
    copy(other, value, both + count);
    assert_memory_equal(both, both + count, count * sizeof *both);
}

/* The stage first runs the tokens in reverse, so whatever the shorter run leaves out is wrong. */
static void check_shorter_forward_run(Run *run, size_t index) {
    Error error;
    const Program *program = &run->model->stages[index];
    const float *x = index ? run->outputs[index - 1] : run->embedded;
    size_t width = program->input_width, needed = stage_backward_needs(run->model, index);
    AUTO_FREE float *reversed = memory_floats(run->tokens, width, &error);
    for (size_t t = 0; t < run->tokens; t++)
        memcpy(reversed + t * width, x + (run->tokens - 1 - t) * width, width * sizeof *x);
    Stage *stage = stage_new(run->model, index, run->length, run->precision, &error);
    assert_ok(stage_forward(stage, reversed, run->windows, program->count, NULL, &error), &error);
    assert_ok(stage_forward(stage, x, run->windows, needed, NULL, &error), &error);
    assert_ok(stage_backward(stage, run->outputs[index], NULL, &error), &error);
    assert_ok(stage_backward(run->stages[index], run->outputs[index], NULL, &error), &error);
    for (size_t value = 0; value <= program->count; value++)
        assert_same_copies(run, stage, value, stage_copy_gradient);
    for (size_t i = 0; i < program->count; i++)
        if (program->steps[i].operation == OP_LINEAR)
            assert_same_copies(run, stage, program->steps[i].inputs[0], stage_copy_value);
    stage_free(stage);
}

static void the_backward_pass_does_without_the_down_projection(void **state) {
    (void)state;
    Run run = run_family("llama", PRECISION_F32);
    assert_int_equal(run.model->stages[0].steps[stage_backward_needs(run.model, 0)].slot,
                     SLOT_DOWN);
    finish(&run);
}

/* Each layer's output is the F32 product of its own input and weights, both rounded. */
static void check_rounded_layer(const Run *run, size_t index, size_t value) {
    Error error;
    const Step *step = &run->model->stages[index].steps[value - 1];
    const Layer *layer = &run->model->layers[step->layer];
    AUTO_FREE float *weights = layer_load(layer, &error);
    AUTO_FREE float *bias = step->bias ? tensor_load(step->bias, false, &error) : NULL;
    AUTO_FREE float *x = memory_floats(run->tokens, layer->columns, &error);
    AUTO_FREE float *y = memory_floats(2 * run->tokens, layer->rows, &error);
    size_t count = run->tokens * layer->rows;
    stage_copy_value(run->stages[index], step->inputs[0], x);
    stage_copy_value(run->stages[index], value, y + count);
    floats_round(x, run->tokens * layer->columns, DTYPE_BF16);
    floats_round(weights, layer->rows * layer->columns, DTYPE_BF16);
    Linear linear = {weights, bias, layer->rows, layer->columns};
    assert_ok(linear_forward(linear, x, run->tokens, y, NULL, &error), &error);
    for (size_t i = 0; i < count; i++)
        assert_near(y[count + i], y[i], 1e-5 * (1 + fabsf(y[i])));
}

/* How far the gradient at a block's input lies from the exact run's, relative to that. */
static double gradient_miss(const Run *exact, Stage *stage, const float *x) {
    Error error;
    size_t index = stage_index(stage);
    const Program *program = &exact->model->stages[index];
    assert_ok(stage_forward(stage, x, exact->windows, program->count, NULL, &error), &error);
    assert_ok(stage_backward(stage, exact->outputs[index], NULL, &error), &error);
    size_t count = exact->tokens * program->input_width;
    AUTO_FREE float *both = memory_floats(2, count, &error);
    stage_copy_gradient(exact->stages[index], 0, both);
    stage_copy_gradient(stage, 0, both + count);
    double missed = 0, whole = 0;
    for (size_t i = 0; i < count; i++) {
        missed += pow(both[count + i] - both[i], 2);
        whole += pow(both[i], 2);
    }
    return sqrt(missed / whole);
}

/* Some random blocks magnify any error tenfold. So the yardstick is an F32 run whose input alone is
 * off by as much as BF16 rounds, where a block in BF16 rounds about thirty operands. */
static void check_rounded_gradient(const Run *exact, Stage *rounded) {
    Error error;
    size_t index = stage_index(rounded);
    const float *x = index ? exact->outputs[index - 1] : exact->embedded;
    size_t width = exact->model->stages[index].input_width;
    AUTO_FREE float *near = memory_copy_floats(x, exact->tokens * width, &error);
    for (size_t i = 0; i < exact->tokens * width; i++)
        if (i % width < exact->model->architecture.width)
            near[i] *= 1 + 0x1p-8f * sinf((float)i);
    Stage *plain = stage_new(exact->model, index, exact->length, PRECISION_F32, &error);
    double yardstick = gradient_miss(exact, plain, near), miss = gradient_miss(exact, rounded, x);
    stage_free(plain);
    assert_true(miss > 0);
    assert_near(miss / yardstick, 0, 6);
}

static void check_bf16(const Run *exact, const char *family) {
    Run run = run_family(family, PRECISION_BF16);
    for (size_t index = 0; index < run.model->architecture.blocks; index++) {
        const Program *program = &run.model->stages[index];
        check_shorter_forward_run(&run, index);
        check_rounded_gradient(exact, run.stages[index]);
        for (size_t i = 0; i < program->count; i++)
            if (program->steps[i].operation == OP_LINEAR)
                check_rounded_layer(&run, index, i + 1);
    }
    finish(&run);
}

static void family_matches_transformers(void **state) {
    Run run = run_family(*state, PRECISION_F32);
    float *expected = expected_values(&run, "logits");
    for (size_t i = 0; i < run.tokens * run.model->architecture.vocabulary; i++)
        assert_near(run.logits[i], expected[i], 5e-5);
    free(expected);
    check_gradients(&run);
    for (size_t index = 0; index < run.model->stage_count; index++)
        check_shorter_forward_run(&run, index);
    check_bf16(&run, *state);
    finish(&run);
}

/* Plans and histories store a hash of this very text. */
static void config_is_hashed_as_compact_sorted_json(void **state) {
    (void)state;
    static const char source[] =
        "{\"b\": [1e-05, 10000.0, 1e30, -3, true, null, {}], \"a\": \"\\u00e9/\\n\\u001f\"}";
    static const char spelled[] =
        "{\"a\":\"\xc3\xa9/"
        "\\n\\u001F\",\"b\":[1.0000000000000001e-5,10000.0,1e30,-3,true,null,{}]}";
    Error error;
    Json *config;
    Hash hash, expected = hash_bytes(spelled, strlen(spelled));
    assert_ok(json_parse(source, strlen(source), &config, &error), &error);
    assert_ok(config_hash(config, &hash, &error), &error);
    assert_string_equal(hash.text, expected.text);
    json_free(config);
}

static void exponential_matches_libm(void **state) {
    (void)state;
    for (int step = -8699; step < 8800; step++) {
        float x = (float)step / 100;
        assert_near(vector_exp(x) / exp((double)x), 1, 3e-7);
    }
    assert_near(vector_exp(-1e30f), 0, 0);
}

static void half_precision_widens_exactly(void **state) {
    (void)state;
    const uint16_t bits[] = {0x3C00, 0xC100, 0x0001, 0x03FF, 0x7BFF, 0x7C00};
    const float expected[] = {1, -2.5f, 0x1p-24f, 0x3FFp-24f, 65504, INFINITY};
    unsigned char unaligned[sizeof bits + 1];
    memcpy(unaligned + 1, bits, sizeof bits);
    float values[COUNT_OF(bits)];
    tensor_widen(&(Tensor){.dtype = DTYPE_F16, .data = unaligned + 1}, 0, COUNT_OF(bits), values);
    assert_memory_equal(values, expected, sizeof expected);
}

static void tiled_gram_matches_a_plain_sum(void **state) {
    (void)state;
    const size_t tokens = 5, n = 801;
    Error error;
    float *x = memory_floats(tokens, n, &error), *gram = memory_new(n * n, sizeof *gram, &error);
    for (size_t i = 0; i < tokens * n; i++)
        x[i] = sinf((float)i);
    assert_ok(gram_add(gram, x, tokens, n, PRECISION_F32, NULL, &error), &error);
    AUTO_FREE float *lower = memory_floats(ptq_lower_count(n), 1, &error);
    ptq_lower_pack(gram, n, 0.5f, lower);
    for (size_t i = 0; i < n * n; i++) {
        double sum = 0;
        for (size_t t = 0; t < tokens; t++)
            sum += (double)x[t * n + i / n] * x[t * n + i % n];
        assert_near(lower[ptq_lower_index(i / n, i % n)], sum / 2, 1e-5);
    }
    free(x);
    free(gram);
}

#define FAMILY(type)                                                                               \
    { .name = (type), .test_func = family_matches_transformers, .initial_state = (type) }

int main(void) {
    setenv("PTQLENS_BF16_KERNEL", "portable", true);
    const struct CMUnitTest tests[] = {
        FAMILY("llama"),
        FAMILY("gpt2"),
        FAMILY("llama3"),
        FAMILY("mistral"),
        FAMILY("qwen2"),
        FAMILY("qwen3"),
        FAMILY("opt"),
        FAMILY("opt-post-norm"),
        FAMILY("opt-projected"),
        FAMILY("yarn"),
        FAMILY("longrope"),
        FAMILY("dynamic"),
        FAMILY("gpt_neox"),
        FAMILY("gpt_neox-in-turn"),
        FAMILY("gemma2"),
        FAMILY("gemma3"),
        FAMILY("gemma4"),
        FAMILY("gemma4-experts"),
        FAMILY("phi3"),
        FAMILY("smollm3"),
        FAMILY("olmo2"),
        FAMILY("olmo3"),
        FAMILY("granite"),
        FAMILY("ministral3"),
        FAMILY("mixtral"),
        FAMILY("qwen3_moe"),
        FAMILY("qwen3_vl_moe"),
        FAMILY("granitemoe"),
        FAMILY("glm4_moe"),
        FAMILY("qwen3_5"),
        FAMILY("qwen3_5_moe"),
        FAMILY("fp8"),

        cmocka_unit_test(the_backward_pass_does_without_the_down_projection),
        cmocka_unit_test(config_is_hashed_as_compact_sorted_json),
        cmocka_unit_test(exponential_matches_libm),
        cmocka_unit_test(half_precision_widens_exactly),
        cmocka_unit_test(tiled_gram_matches_a_plain_sum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
