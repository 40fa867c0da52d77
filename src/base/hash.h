/* Content hashes: XXH3, 128 bits, as hexadecimal text. */
#pragma once

#include <stddef.h>

#include "base/error.h"

typedef struct {
    char text[33];
} Hash;

Hash hash_bytes(const void *bytes, size_t size);

/* The hash of `previous` followed by these bytes, for content that comes in parts. */
Hash hash_extend(Hash previous, const void *bytes, size_t size);
Hash hash_extend_text(Hash previous, const char *format, ...) PRINTF_LIKE(2);
