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

static char *apply_step(const NormalizerStep *step, const char *text, size_t *length,
                        Error *error) {
    if (step->kind != NORMALIZE_NFC) {
        bool prepends = step->kind == NORMALIZE_PREPEND && *length > 0;
        return normalizer_rewrite(text, length, prepends ? step->to : "", step->from, step->to,
                                  error);
    }
    utf8proc_uint8_t *composed = NULL;
    utf8proc_ssize_t size = utf8proc_map((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)*length,
                                         &composed, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (size < 0)
        error_format(error, ERROR_FAILED, "NFC failed: %s", utf8proc_errmsg(size));
    *length = (size_t)size;
    return (char *)composed;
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
