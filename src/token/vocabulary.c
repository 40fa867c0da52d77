#include "token/vocabulary.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "base/text.h"

#define SPACE_MARK "\xE2\x96\x81"

/* Far above any real vocabulary; it bounds the table that one stray id can ask for. */
enum { ID_LIMIT = 1 << 22 };

/* In bytes; real vocabularies stop at a few hundred. */
enum { LONGEST_TOKEN = 4096 };

/* Bytes that are visible in Latin-1 spell themselves. The others, which are 0x00-0x20, 0x7F-0xA0
 * and 0xAD, take the characters from U+0100 on, in that order. */
enum { LOW_RUN = 0x100, HIGH_RUN = 0x121, SOFT_HYPHEN = 0x143 };

static int32_t character_of_byte(int byte) {
    if (byte <= 0x20)
        return LOW_RUN + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return HIGH_RUN + byte - 0x7F;
    return byte == 0xAD ? SOFT_HYPHEN : byte;
}

static int byte_of_character(int32_t character) {
    if (character < LOW_RUN)
        return character;
    if (character < HIGH_RUN)
        return character - LOW_RUN;
    if (character < SOFT_HYPHEN)
        return character - HIGH_RUN + 0x7F;
    return character == SOFT_HYPHEN ? 0xAD : '?';
}

bool vocabulary_init(Vocabulary *vocabulary, json_t *ids, size_t added_count, Error *error) {
    size_t size = json_object_size(ids);
    if (size == 0)
        return error_set(error, "model.vocab is missing or empty");
    *vocabulary = (Vocabulary){.ids = ids, .count = size + added_count, .next_added_id = size};
    const char *spelling;
    json_t *value;
    json_object_foreach(ids, spelling, value) {
        json_int_t id = json_integer_value(value);
        if (!json_is_integer(value) || id < 0 || id >= ID_LIMIT)
            return error_set(error, "the id of token \"%s\" is not a whole number from 0 to %d",
                             spelling, ID_LIMIT - 1);
        vocabulary->count = size_max(vocabulary->count, (size_t)id + 1 + added_count);
    }
    vocabulary->entries = memory_new(vocabulary->count, sizeof *vocabulary->entries, error);
    if (!vocabulary->entries)
        return false;
    json_object_foreach(ids, spelling, value) {
        vocabulary->entries[json_integer_value(value)].spelling = spelling;
    }
    return true;
}

void vocabulary_set_spelling(Vocabulary *vocabulary, bool byte_level, bool byte_fallback) {
    vocabulary->byte_level = byte_level;
    for (int byte = 0; byte < 256; byte++) {
        char text[8] = {(char)byte};
        size_t length = byte_level ? 1 : strlen(text_format(text, sizeof text, "<0x%02X>", byte));
        vocabulary->byte_ids[byte] =
            byte_level || byte_fallback ? vocabulary_find_text(vocabulary, text, length) : -1;
    }
}

int32_t vocabulary_find_text(const Vocabulary *vocabulary, const char *text, size_t length) {
    if (!vocabulary->byte_level)
        return vocabulary_find(vocabulary, text, length);
    if (length > LONGEST_TOKEN)
        return -1;
    utf8proc_uint8_t spelling[2 * LONGEST_TOKEN];
    size_t used = 0;
    for (size_t i = 0; i < length; i++)
        used += utf8proc_encode_char(character_of_byte((unsigned char)text[i]), spelling + used);
    return vocabulary_find(vocabulary, (char *)spelling, used);
}

void vocabulary_done(Vocabulary *vocabulary) {
    free(vocabulary->entries);
}

/* The tokenizers library numbers added tokens this way whatever ids the file gives them, so these
 * are the ids that the model knows. */
int32_t vocabulary_add(Vocabulary *vocabulary, const char *content) {
    int32_t id = vocabulary_find(vocabulary, content, strlen(content));
    if (id < 0)
        id = vocabulary->next_added_id;
    if (id >= vocabulary->next_added_id)
        vocabulary->next_added_id = id + 1;
    vocabulary->entries[id] = (VocabularyEntry){.spelling = content, .is_added = true};
    return id;
}

int32_t vocabulary_find(const Vocabulary *vocabulary, const char *spelling, size_t length) {
    const json_t *id = json_object_getn(vocabulary->ids, spelling, length);
    return id ? (int32_t)json_integer_value(id) : -1;
}

bool vocabulary_has(const Vocabulary *vocabulary, json_int_t id) {
    return id >= 0 && (size_t)id < vocabulary->count && vocabulary->entries[id].spelling;
}

size_t vocabulary_bytes(const Vocabulary *vocabulary, int32_t id, char *out, size_t capacity) {
    if (!vocabulary_has(vocabulary, id))
        return 0;
    VocabularyEntry entry = vocabulary->entries[id];
    if (!vocabulary->byte_level && capacity > 0 && text_starts_with(entry.spelling, "<0x")) {
        unsigned long byte = strtoul(entry.spelling + 1, NULL, 16);
        if (byte < COUNT_OF(vocabulary->byte_ids) && vocabulary->byte_ids[byte] == id) {
            out[0] = (char)byte;
            return 1;
        }
    }
    size_t length = 0;
    for (const char *at = entry.spelling; *at && length < capacity; length++) {
        if (!vocabulary->byte_level && text_starts_with(at, SPACE_MARK)) {
            out[length] = ' ';
            at += strlen(SPACE_MARK);
            continue;
        }
        if (entry.is_added || !vocabulary->byte_level) {
            out[length] = *at++;
            continue;
        }
        utf8proc_int32_t character;
        at += utf8proc_iterate((const utf8proc_uint8_t *)at, -1, &character);
        out[length] = (char)byte_of_character(character);
    }
    return length;
}
