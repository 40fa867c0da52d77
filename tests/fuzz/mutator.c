/* Nearly every change of bytes makes JSON invalid, and tests only the JSON library. So most
 * mutations here replace, remove or add one value, and leave the text well formed. */
#include <jansson.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);

static size_t below(size_t bound, unsigned *seed) {
    return (size_t)rand_r(seed) % bound;
}

static json_t *mutated_text(const char *text) {
    uint8_t bytes[300];
    size_t size = strnlen(text, sizeof bytes);
    memcpy(bytes, text, size);
    return json_stringn((const char *)bytes, LLVMFuzzerMutate(bytes, size, sizeof bytes));
}

/* NULL, which changes nothing, where a mutated text is not UTF-8. */
static json_t *value_like(const json_t *old, unsigned *seed) {
    static const char *const odd[] = {"0",
                                      "1",
                                      "2",
                                      "-1",
                                      "0.5",
                                      "1e-300",
                                      "1e308",
                                      "4096",
                                      "65537",
                                      "16777216",
                                      "2147483647",
                                      "4294967296",
                                      "9223372036854775807",
                                      "null",
                                      "true",
                                      "false",
                                      "\"\"",
                                      "[]",
                                      "{}",
                                      "[0]",
                                      "[\"\",\"\"]"};
    if (json_is_string(old) && below(4, seed))
        return mutated_text(json_string_value(old));
    if (json_is_integer(old) && below(2, seed))
        return json_integer((json_int_t)below(100, seed));
    return json_loads(odd[below(COUNT_OF(odd), seed)], JSON_DECODE_ANY, NULL);
}

static const char *any_key(json_t *object, unsigned *seed) {
    void *at = json_object_iter(object);
    for (size_t skipped = at ? below(json_object_size(object), seed) : 0; skipped > 0; skipped--)
        at = json_object_iter_next(object, at);
    return at ? json_object_iter_key(at) : "";
}

static void mutate(json_t *parent, unsigned *seed) {
    const char *key = any_key(parent, seed);
    size_t index = below(json_array_size(parent) + 1, seed);
    json_t *child =
        json_is_array(parent) ? json_array_get(parent, index) : json_object_get(parent, key);
    if ((json_is_array(child) || json_is_object(child)) && below(5, seed)) {
        mutate(child, seed);
        return;
    }
    /* Jansson ignores the calls that do not suit the parent's type. */
    size_t action = below(6, seed);
    if (action == 0) {
        json_array_remove(parent, index);
        json_object_del(parent, key);
    } else if (action == 1) {
        json_t *name = mutated_text(below(2, seed) ? key : "");
        json_array_append_new(parent, json_deep_copy(child));
        json_object_set_new(parent, json_string_value(name),
                            below(2, seed) ? json_deep_copy(child) : value_like(child, seed));
        json_decref(name);
    } else if (json_is_array(parent)) {
        json_array_set_new(parent, index, value_like(child, seed));
    } else {
        json_object_set_new(parent, key, value_like(child, seed));
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    /* A safetensors file has the JSON's length before it, and data after it. */
    uint64_t length = 0;
    size_t start = size > sizeof length && bytes[0] != '{' ? sizeof length : 0;
    memcpy(&length, bytes, start);
    length = start ? length : size;
    json_t *root = length <= size - start && below(4, &seed)
                       ? json_loadb((const char *)bytes + start, length, 0, NULL)
                       : NULL;
    if (root)
        mutate(root, &seed);
    uint64_t written = root ? json_dumpb(root, NULL, 0, JSON_COMPACT) : 0;
    bool fits = written > 0 && size - length + written <= capacity;
    if (fits) {
        memmove(bytes + start + written, bytes + start + length, size - start - length);
        memcpy(bytes, &written, start);
        json_dumpb(root, (char *)bytes + start, written, JSON_COMPACT);
    }
    json_decref(root);
    return fits ? size - length + written : LLVMFuzzerMutate(bytes, size, capacity);
}
