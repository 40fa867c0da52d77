/* Audit's reader of compressed-tensors, GPTQ and AWQ checkpoints. */
#pragma once

#include "base/json_reader.h"
#include "model/model.h"

/* The input is JSON, as in checkpoints.jsonl: a `config`, and `tensors` that each have a type, a
 * shape and bytes to repeat. So a changed shape still makes a valid safetensors file. True if some
 * layer of `model` can be read from it. */
bool fuzz_read_checkpoint(const Model *model, const Json *input, Error *error);
