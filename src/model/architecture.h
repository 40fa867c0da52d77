/* The settings of a decoder, in the same terms for every family. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { BLOCK_LIMIT = 4096 };

typedef enum { NORM_RMS, NORM_LAYER } NormKind;
typedef enum { ACTIVATION_SILU, ACTIVATION_GELU, ACTIVATION_GELU_TANH, ACTIVATION_RELU } Activation;

typedef struct {
    size_t dimensions; /* leading dimensions of each head that rotate; 0 for none */
    double theta;
} Rope;

typedef struct {
    size_t vocabulary, width, mlp_width, blocks, context;
    size_t heads, kv_heads, head_width;
    NormKind norm;
    double norm_epsilon;
    Activation activation;
    Rope rope;
    double attention_scale;
    bool scale_by_block; /* divide block b's attention scores by b + 1 */
    bool qkv_bias, attention_output_bias, mlp_bias;
    bool tied; /* the head is the token table */
} Architecture;
