#include "token/added.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "token/setting.h"

static unsigned char first_byte(const AddedToken *token) {
    return (unsigned char)token->content[0];
}

static int compare_tokens(const void *left, const void *right) {
    const AddedToken *a = left, *b = right;
    if (first_byte(a) != first_byte(b))
        return first_byte(a) - first_byte(b);
    return (a->length < b->length) - (a->length > b->length);
}

static void index_by_first_byte(AddedSet *set) {
    qsort(set->tokens, set->count, sizeof *set->tokens, compare_tokens);
    for (size_t i = 0; i < set->count; i++)
        set->starts[first_byte(&set->tokens[i]) + 1]++;
    for (size_t byte = 1; byte < COUNT_OF(set->starts); byte++)
        set->starts[byte] += set->starts[byte - 1];
}

bool added_read(AddedSet *raw, AddedSet *normalized, const json_t *list, Vocabulary *vocabulary,
                Error *error) {
    if (!setting_is_absent(list) && !json_is_array(list))
        return error_set(error, "added_tokens is not a list");
    size_t count = json_array_size(list);
    raw->tokens = memory_new(count, sizeof *raw->tokens, error);
    normalized->tokens = memory_new(count, sizeof *normalized->tokens, error);
    if (!raw->tokens || !normalized->tokens)
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(list, i);
        const char *content = json_text_or(entry, "content", "");
        size_t length = strlen(content);
        if (length == 0 || length != json_string_length(json_object_get(entry, "content")))
            return error_set(error, "added token %zu is empty or holds a NUL", i + 1);
        if (!setting_require_off(entry, "single_word", error) ||
            !setting_require_off(entry, "lstrip", error) ||
            !setting_require_off(entry, "rstrip", error))
            return error_about(error, "added token \"%s\"", content);
        AddedSet *set = json_is_true(json_object_get(entry, "normalized")) ? normalized : raw;
        set->tokens[set->count++] =
            (AddedToken){content, length, vocabulary_add(vocabulary, content)};
    }
    index_by_first_byte(raw);
    index_by_first_byte(normalized);
    return true;
}

void added_done(AddedSet *set) {
    free(set->tokens);
}

const AddedToken *added_find(const AddedSet *set, const char *text, size_t length, size_t *offset) {
    for (size_t at = 0; at < length; at++) {
        unsigned char byte = text[at];
        for (size_t i = set->starts[byte]; i < set->starts[byte + 1]; i++) {
            const AddedToken *token = &set->tokens[i];
            if (token->length <= length - at &&
                memcmp(text + at, token->content, token->length) == 0) {
                *offset = at;
                return token;
            }
        }
    }
    return NULL;
}
