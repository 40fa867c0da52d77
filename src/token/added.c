#include "token/added.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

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

bool added_read(AddedSet *raw, AddedSet *normalized, const json_t *list,
                const Normalizer *normalizer, Vocabulary *vocabulary, Error *error) {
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
        bool is_normalized = json_is_true(json_object_get(entry, "normalized"));
        char *sought = normalizer_apply(is_normalized ? normalizer : &(Normalizer){0}, content,
                                        &length, error);
        if (!sought)
            return false;
        AddedSet *set = is_normalized ? normalized : raw;
        set->tokens[set->count++] =
            (AddedToken){sought,
                         length,
                         vocabulary_add(vocabulary, content),
                         json_is_true(json_object_get(entry, "single_word")),
                         json_is_true(json_object_get(entry, "lstrip")),
                         json_is_true(json_object_get(entry, "rstrip"))};
        if (length == 0)
            return error_set(error, "added token %zu is empty once normalized", i + 1);
    }
    index_by_first_byte(raw);
    index_by_first_byte(normalized);
    return true;
}

void added_done(AddedSet *set) {
    for (size_t i = 0; i < set->count; i++)
        free(set->tokens[i].content);
    free(set->tokens);
}

static bool is_space(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || character == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/* Letters, marks, digits, the underscore and its kin, and the two joiners. */
static bool is_of_word(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || character == 0x200C || character == 0x200D;
}

/* The size of the character that starts at `at`, if there is one and it passes; else 0. */
static size_t passing_after(const char *text, size_t at, size_t length, bool (*test)(int32_t)) {
    utf8proc_int32_t character;
    utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text + at,
                                             (utf8proc_ssize_t)(length - at), &character);
    return size > 0 && test(character) ? (size_t)size : 0;
}

/* The same for the character that ends at `at`. */
static size_t passing_before(const char *text, size_t at, bool (*test)(int32_t)) {
    size_t start = at;
    while (start > 0 && (text[--start] & 0xC0) == 0x80)
        continue;
    return passing_after(text, start, at, test);
}

static const AddedToken *token_at(const AddedSet *set, const char *text, size_t length) {
    unsigned char byte = text[0];
    for (size_t i = set->starts[byte]; i < set->starts[byte + 1]; i++) {
        const AddedToken *token = &set->tokens[i];
        if (token->length <= length && memcmp(text, token->content, token->length) == 0)
            return token;
    }
    return NULL;
}

bool added_next(const AddedSet *set, const char *text, size_t length, AddedMatch *match) {
    for (size_t at = match->resume; at < length;) {
        const AddedToken *token = token_at(set, text + at, length - at);
        size_t start = at, size;
        at += token ? token->length : 1;
        if (!token || (token->single_word && (passing_before(text, start, is_of_word) ||
                                              passing_after(text, at, length, is_of_word))))
            continue;
        while (token->strips_left && start > match->end &&
               (size = passing_before(text, start, is_space)))
            start -= size;
        size_t end = token->strips_right ? size_max(at, match->end) : at;
        while (token->strips_right && (size = passing_after(text, end, length, is_space)))
            end += size;
        *match = (AddedMatch){token, size_max(start, match->end), end, at};
        return true;
    }
    return false;
}
