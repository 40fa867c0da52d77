#include "model/families.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

static Activation read_activation(Config config, const char *key, const char *fallback) {
    static const struct {
        const char *name;
        Activation activation;
    } known[] = {
        {"silu", ACTIVATION_SILU},           {"swish", ACTIVATION_SILU},
        {"gelu", ACTIVATION_GELU},           {"gelu_new", ACTIVATION_GELU_TANH},
        {"gelu_fast", ACTIVATION_GELU_TANH}, {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
        {"relu", ACTIVATION_RELU},
    };
    const char *name = config_text(config, key, fallback);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(known[i].name, name) == 0)
            return known[i].activation;
    config_refuse(config, key);
    return ACTIVATION_RELU;
}

/* transformers 4 writes rope_theta and rope_scaling; version 5 puts both in rope_parameters. */
static void read_rope(Config config, Architecture *a) {
    const char *key = config_has(config, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    Config rope = config_section(config, key);
    a->rope.dimensions = a->head_width;
    a->rope.theta = config_number(rope, "rope_theta", config_number(config, "rope_theta", 10000));
    if (strcmp(config_text(rope, "rope_type", config_text(rope, "type", "default")), "default") !=
        0)
        config_refuse(config, key);
}

static void read_llama(Config config, Architecture *a) {
    a->width = config_size(config, "hidden_size", CONFIG_REQUIRED);
    a->mlp_width = config_size(config, "intermediate_size", CONFIG_REQUIRED);
    a->blocks = config_size(config, "num_hidden_layers", CONFIG_REQUIRED);
    a->context = config_size(config, "max_position_embeddings", 2048);
    a->heads = config_size(config, "num_attention_heads", CONFIG_REQUIRED);
    a->kv_heads = config_size(config, "num_key_value_heads", a->heads);
    a->head_width = config_size(config, "head_dim", a->width / a->heads);
    a->norm = NORM_RMS;
    a->norm_epsilon = config_number(config, "rms_norm_eps", 1e-6);
    a->activation = read_activation(config, "hidden_act", "silu");
    a->attention_scale = 1 / sqrt((double)a->head_width);
    a->qkv_bias = a->attention_output_bias = config_flag(config, "attention_bias", false);
    a->mlp_bias = config_flag(config, "mlp_bias", false);
    a->tied = config_flag(config, "tie_word_embeddings", false);
    read_rope(config, a);
}

static void read_gpt2(Config config, Architecture *a) {
    a->width = config_size(config, "n_embd", 768);
    a->mlp_width = config_size(config, "n_inner", 4 * a->width);
    a->blocks = config_size(config, "n_layer", 12);
    a->context = config_size(config, "n_positions", 1024);
    a->heads = a->kv_heads = config_size(config, "n_head", 12);
    a->head_width = a->width / a->heads;
    a->norm = NORM_LAYER;
    a->norm_epsilon = config_number(config, "layer_norm_epsilon", 1e-5);
    a->activation = read_activation(config, "activation_function", "gelu_new");
    a->attention_scale =
        config_flag(config, "scale_attn_weights", true) ? 1 / sqrt((double)a->head_width) : 1;
    a->scale_by_block = config_flag(config, "scale_attn_by_inverse_layer_idx", false);
    a->qkv_bias = a->attention_output_bias = a->mlp_bias = true;
    a->tied = config_flag(config, "tie_word_embeddings", true);
    if (config_flag(config, "add_cross_attention", false))
        config_refuse(config, "add_cross_attention");
}

static const Family families[] = {
    {
        .type = "llama",
        .prefix = "model.",
        .tokens = "embed_tokens",
        .blocks = "layers",
        .final_norm = "norm",
        .head = "lm_head",
        .attention_norm = "input_layernorm",
        .query = "self_attn.q_proj",
        .key = "self_attn.k_proj",
        .value = "self_attn.v_proj",
        .attention_output = "self_attn.o_proj",
        .mlp_norm = "post_attention_layernorm",
        .gate = "mlp.gate_proj",
        .up = "mlp.up_proj",
        .down = "mlp.down_proj",
        .read = read_llama,
    },
    {
        .type = "gpt2",
        .prefix = "transformer.",
        .tokens = "wte",
        .positions = "wpe",
        .blocks = "h",
        .final_norm = "ln_f",
        .head = "lm_head",
        .attention_norm = "ln_1",
        .fused_qkv = "attn.c_attn",
        .attention_output = "attn.c_proj",
        .mlp_norm = "ln_2",
        .up = "mlp.c_fc",
        .down = "mlp.c_proj",
        .transposed = true,
        .read = read_gpt2,
    },
};

static void check_sizes(Config config, const Architecture *a) {
    if (a->blocks > BLOCK_LIMIT)
        config_fail(config, "%zu blocks are above the limit of %d", a->blocks, BLOCK_LIMIT);
    if (a->head_width == 0 || a->heads % a->kv_heads != 0)
        config_fail(config, "%zu attention heads do not fit a width of %zu and %zu key heads",
                    a->heads, a->width, a->kv_heads);
    if (a->rope.dimensions % 2 != 0)
        config_fail(config, "rotary positions need an even head size, not %zu", a->rope.dimensions);
}

static void refuse_type(Config config, const char *type) {
    char known[256] = "";
    for (size_t i = 0, used = 0; i < COUNT_OF(families); i++)
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "",
                                 families[i].type);
    config_fail(config, "unknown architecture \"%s\" (known: %s)", type, known);
}

const Family *family_read(const json_t *object, Architecture *architecture, Error *error) {
    bool failed = false;
    Config config = {object, error, &failed};
    const char *type = config_text(config, "model_type", "");
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (strcmp(families[i].type, type) != 0)
            continue;
        *architecture = (Architecture){0};
        architecture->vocabulary = config_size(config, "vocab_size", CONFIG_REQUIRED);
        families[i].read(config, architecture);
        check_sizes(config, architecture);
        return failed ? NULL : &families[i];
    }
    refuse_type(config, type);
    return NULL;
}
