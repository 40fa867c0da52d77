/* Tokens by spelling and by id. A byte-level vocabulary spells each byte as one visible
 * character, such as "Ġ" for a space. SentencePiece's kind spells text as itself, with "▁" for a
 * space and "<0x0A>" for a lone byte. Added tokens are spelled as themselves. */
#pragma once

#include <stdint.h>

#include "base/json.h"

typedef struct {
    const char *spelling; /* NULL where an id is unused */
    bool is_added;
    bool marks_chat; /* the chat template writes it */
} VocabularyEntry;

/* Borrows from the file's JSON, which must outlive it. */
typedef struct {
    const json_t *ids;        /* spelling -> id */
    VocabularyEntry *entries; /* [count], by id */
    size_t count;
    int32_t next_added_id;
    bool byte_level;
    int32_t byte_ids[256]; /* -1 for a byte that has no token */
} Vocabulary;

/* Takes the file's model.vocab and the length of its added_tokens. */
bool vocabulary_init(Vocabulary *vocabulary, json_t *ids, size_t added_count, Error *error);
void vocabulary_done(Vocabulary *vocabulary);

/* Fills in byte_ids, once the kind of spelling is known. */
void vocabulary_set_spelling(Vocabulary *vocabulary, bool byte_level, bool byte_fallback);

/* The id of the token of model.vocab that stands for exactly this text, or -1. */
int32_t vocabulary_find_text(const Vocabulary *vocabulary, const char *text, size_t length);

/* Gives an added token's id. Call it once for each, in the file's order. */
int32_t vocabulary_add(Vocabulary *vocabulary, const char *content);

/* The id of a token of model.vocab, or -1. */
int32_t vocabulary_find(const Vocabulary *vocabulary, const char *spelling, size_t length);

bool vocabulary_has(const Vocabulary *vocabulary, json_int_t id);

/* Writes up to `capacity` of the token's bytes and returns how many; none for an unused id. */
size_t vocabulary_bytes(const Vocabulary *vocabulary, int32_t id, char *out, size_t capacity);
