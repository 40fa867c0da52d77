/* What sets one family of checkpoints apart: its modules' names and its config's keys. */
#pragma once

#include "format/config.h"
#include "model/architecture.h"

/* A NULL name is a module that the family lacks. */
typedef struct {
    const char *type;   /* model_type in config.json */
    const char *prefix; /* before every name but the head's; checkpoints may leave it out */
    const char *tokens, *positions, *blocks, *final_norm, *head;
    const char *attention_norm, *query, *key, *value, *fused_qkv, *attention_output;
    const char *mlp_norm, *gate, *up, *down;
    bool transposed; /* the blocks' weights are stored as [inputs, outputs] */
    void (*read)(Config config, Architecture *architecture);
} Family;

/* Finds the config's family and reads its settings. */
const Family *family_read(const json_t *config, Architecture *architecture, Error *error);
