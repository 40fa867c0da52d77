/* The pieces of a GGUF file (version 3) that holds F32 vectors. A file is its start, its keys, the
 * description of each vector, and then their values in the same order. A failed write stays on
 * the stream for whoever closes it. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Starts as {stream}. */
typedef struct {
    FILE *stream;
    size_t written;   /* bytes */
    size_t described; /* bytes that the values of the vectors so far will take */
} Gguf;

void gguf_start(Gguf *gguf, size_t keys, size_t vectors);

void gguf_put_count(Gguf *gguf, const char *key, uint32_t count);
void gguf_put_text(Gguf *gguf, const char *key, const char *text);
/* An array of one string. */
void gguf_put_text_list(Gguf *gguf, const char *key, const char *text);

void gguf_describe_vector(Gguf *gguf, const char *name, size_t length);
void gguf_put_vector(Gguf *gguf, const float *values, size_t length);
