#include "base/hash.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

Hash hash_bytes(const void *bytes, size_t size) {
    XXH128_hash_t value = XXH3_128bits(bytes, size);
    Hash hash;
    snprintf(hash.text, sizeof hash.text, "%016" PRIx64 "%016" PRIx64, value.high64, value.low64);
    return hash;
}

Hash hash_extend(Hash previous, const void *bytes, size_t size) {
    Hash pair[2] = {previous, hash_bytes(bytes, size)};
    return hash_bytes(pair, sizeof pair);
}

Hash hash_extend_text(Hash previous, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return hash_extend(previous, text, strlen(text));
}
