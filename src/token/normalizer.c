#include "token/normalizer.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "token/setting.h"

bool normalizer_read(Normalizer *normalizer, const json_t *spec, Error *error) {
    if (setting_is_absent(spec))
        return true;
    if (setting_has_type(spec, "Sequence")) {
        const json_t *parts = json_object_get(spec, "normalizers");
        for (size_t i = 0; i < json_array_size(parts); i++)
            if (!normalizer_read(normalizer, json_array_get(parts, i), error))
                return false;
        return true;
    }
    NormalizerStep step = {.kind = NORMALIZE_NFC};
    if (setting_has_type(spec, "Prepend")) {
        step = (NormalizerStep){NORMALIZE_PREPEND, NULL, json_text_or(spec, "prepend", "")};
    } else if (setting_has_type(spec, "Replace")) {
        step = (NormalizerStep){NORMALIZE_REPLACE,
                                json_text_or(json_object_get(spec, "pattern"), "String", ""),
                                json_text_or(spec, "content", "")};
        if (!step.from[0])
            return error_set(error, "the normalizer Replace is supported only with a String");
    } else if (!setting_has_type(spec, "NFC")) {
        return setting_refuse_type(spec, "normalizer", error);
    }
    if (normalizer->count == NORMALIZER_STEPS)
        return error_set(error, "more than %d normalizers are not supported", NORMALIZER_STEPS);
    normalizer->steps[normalizer->count++] = step;
    return true;
}

/* Returns the result's length; with no `out`, it only counts. */
static size_t replace(char *out, const char *text, size_t length, const char *from,
                      const char *to) {
    size_t used = 0, from_length = from ? strlen(from) : 0, to_length = strlen(to);
    for (size_t at = 0; at < length;) {
        bool found = from && from_length <= length - at && text[at] == from[0] &&
                     memcmp(text + at, from, from_length) == 0;
        size_t size = found ? to_length : 1;
        if (out)
            memcpy(out + used, found ? to : text + at, size);
        used += size;
        at += found ? from_length : 1;
    }
    return used;
}

char *normalizer_rewrite(const char *text, size_t *length, const char *prefix, const char *from,
                         const char *to, Error *error) {
    size_t total = strlen(prefix) + replace(NULL, text, *length, from, to);
    char *out = memory_new(total + 1, 1, error);
    if (out)
        replace(stpcpy(out, prefix), text, *length, from, to);
    *length = total;
    return out;
}

static int compare_keys(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static uint64_t combining_class(int32_t character) {
    return (uint64_t)utf8proc_get_property(character)->combining_class;
}

/* Sorts a run of marks by class, stably. A key holds the class, the place and the character. */
static bool order_marks(int32_t *marks, size_t count, Error *error) {
    enum { CHARACTER_BITS = 21, CLASS_SHIFT = 56 };
    uint64_t *keys = memory_new(count, sizeof *keys, error);
    if (!keys)
        return false;
    for (size_t i = 0; i < count; i++)
        keys[i] = combining_class(marks[i]) << CLASS_SHIFT | (uint64_t)i << CHARACTER_BITS |
                  (uint64_t)marks[i];
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        marks[i] = (int32_t)(keys[i] & ((1u << CHARACTER_BITS) - 1));
    free(keys);
    return true;
}

/* NFC from utf8proc's parts, since utf8proc_map takes quadratic time to order a run of marks. */
static char *compose(const char *text, size_t *length, Error *error) {
    enum { MOST_PARTS = 4 }; /* of one character */
    int32_t *characters = NULL;
    size_t count = 0, capacity = 0;
    bool ok = memory_reserve(&characters, &capacity, *length + 1, sizeof *characters, error);
    for (size_t at = 0; ok && at < *length;) {
        int32_t character;
        at += utf8proc_iterate((const utf8proc_uint8_t *)text + at,
                               (utf8proc_ssize_t)(*length - at), &character);
        ok = memory_reserve(&characters, &capacity, count + MOST_PARTS + 1, sizeof *characters,
                            error);
        if (ok)
            count += utf8proc_decompose_char(character, characters + count, MOST_PARTS,
                                             UTF8PROC_DECOMPOSE, NULL);
    }
    for (size_t start = 0, end = 0; ok && start < count; start = ++end) {
        while (end < count && combining_class(characters[end]) != 0)
            end++;
        ok = end - start < 2 || order_marks(characters + start, end - start, error);
    }
    if (!ok) {
        free(characters);
        return NULL;
    }
    *length = (size_t)utf8proc_reencode(characters, (utf8proc_ssize_t)count,
                                        UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    return (char *)characters;
}

static char *apply_step(const NormalizerStep *step, const char *text, size_t *length,
                        Error *error) {
    if (step->kind == NORMALIZE_NFC)
        return compose(text, length, error);
    bool prepends = step->kind == NORMALIZE_PREPEND && *length > 0;
    return normalizer_rewrite(text, length, prepends ? step->to : "", step->from, step->to, error);
}

char *normalizer_apply(const Normalizer *normalizer, const char *text, size_t *length,
                       Error *error) {
    char *result = normalizer_rewrite(text, length, "", NULL, "", error);
    for (size_t i = 0; result && i < normalizer->count; i++) {
        char *next = apply_step(&normalizer->steps[i], result, length, error);
        free(result);
        result = next;
    }
    return result;
}
