#include "export/gguf.h"

#include <string.h>

#include "base/memory.h"

enum { VERSION = 3, ALIGNMENT = 32, TENSOR_F32 = 0 };
enum { VALUE_U32 = 4, VALUE_STRING = 8, VALUE_ARRAY = 9 };

static void put_bytes(Gguf *gguf, const void *bytes, size_t size) {
    fwrite(bytes, 1, size, gguf->stream);
    gguf->written += size;
}

static void put_u32(Gguf *gguf, uint32_t number) {
    put_bytes(gguf, &number, sizeof number);
}

static void put_u64(Gguf *gguf, uint64_t number) {
    put_bytes(gguf, &number, sizeof number);
}

static void put_string(Gguf *gguf, const char *text) {
    put_u64(gguf, strlen(text));
    put_bytes(gguf, text, strlen(text));
}

static size_t aligned(size_t size) {
    return size_divide_up(size, ALIGNMENT) * ALIGNMENT;
}

static void pad(Gguf *gguf) {
    static const char zeros[ALIGNMENT];
    put_bytes(gguf, zeros, aligned(gguf->written) - gguf->written);
}

void gguf_start(Gguf *gguf, size_t keys, size_t vectors) {
    put_bytes(gguf, "GGUF", 4);
    put_u32(gguf, VERSION);
    put_u64(gguf, vectors);
    put_u64(gguf, keys);
}

void gguf_put_count(Gguf *gguf, const char *key, uint32_t count) {
    put_string(gguf, key);
    put_u32(gguf, VALUE_U32);
    put_u32(gguf, count);
}

void gguf_put_text(Gguf *gguf, const char *key, const char *text) {
    put_string(gguf, key);
    put_u32(gguf, VALUE_STRING);
    put_string(gguf, text);
}

void gguf_put_text_list(Gguf *gguf, const char *key, const char *text) {
    put_string(gguf, key);
    put_u32(gguf, VALUE_ARRAY);
    put_u32(gguf, VALUE_STRING);
    put_u64(gguf, 1);
    put_string(gguf, text);
}

void gguf_describe_vector(Gguf *gguf, const char *name, size_t length) {
    put_string(gguf, name);
    put_u32(gguf, 1); /* dimensions */
    put_u64(gguf, length);
    put_u32(gguf, TENSOR_F32);
    put_u64(gguf, gguf->described);
    gguf->described += aligned(length * sizeof(float));
}

void gguf_put_vector(Gguf *gguf, const float *values, size_t length) {
    pad(gguf); /* after the descriptions */
    put_bytes(gguf, values, length * sizeof *values);
    pad(gguf);
}
