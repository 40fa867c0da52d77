/* Writes a checkpoint's safetensors files, one tensor at a time and without holding them. */
#pragma once

#include "format/safetensors.h"

typedef struct TensorWriter TensorWriter;

/* A file takes at most `shard_bytes`, unless one tensor alone is larger. Borrows `folder`. */
TensorWriter *tensor_writer_new(const char *folder, size_t shard_bytes, Error *error);
void tensor_writer_free(TensorWriter *writer);

/* Reads the tensor's name, dtype_name, rank, shape, elements, data and bytes. */
bool tensor_writer_add(TensorWriter *writer, const Tensor *tensor, Error *error);

/* Leaves model.safetensors, or numbered shards and model.safetensors.index.json. */
bool tensor_writer_finish(TensorWriter *writer, Error *error);
