/* Added tokens, such as "<|endoftext|>": cut out of the text whole, before it is split. */
#pragma once

#include "token/vocabulary.h"

typedef struct {
    const char *content; /* borrowed from the file's JSON */
    size_t length;
    int32_t id;
} AddedToken;

/* Sorted by first byte, then longest first. */
typedef struct {
    AddedToken *tokens;
    size_t count;
    size_t starts[257]; /* those that begin with byte b are [starts[b], starts[b + 1]) */
} AddedSet;

/* Enters the file's added_tokens in the vocabulary, and parts them into those sought in the text
 * as given and those sought after the normalizer. Both sets start zeroed. */
bool added_read(AddedSet *raw, AddedSet *normalized, const json_t *list, Vocabulary *vocabulary,
                Error *error);
void added_done(AddedSet *set);

/* The leftmost token, and the longest there, with its offset; NULL if there is none. */
const AddedToken *added_find(const AddedSet *set, const char *text, size_t length, size_t *offset);
