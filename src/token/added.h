/* Added tokens, such as "<|endoftext|>": cut out of the text whole, before it is split. */
#pragma once

#include "token/normalizer.h"
#include "token/vocabulary.h"

typedef struct {
    char *content; /* as it is sought, so perhaps normalized */
    size_t length;
    int32_t id;
    bool single_word, strips_left, strips_right;
} AddedToken;

/* Sorted by first byte, then longest first. */
typedef struct {
    AddedToken *tokens;
    size_t count;
    size_t starts[257]; /* those that begin with byte b are [starts[b], starts[b + 1]) */
} AddedSet;

/* Enters the file's added_tokens in the vocabulary, and parts them into those sought in the text
 * as given and those sought after the normalizer. Both sets start zeroed. */
bool added_read(AddedSet *raw, AddedSet *normalized, const json_t *list,
                const Normalizer *normalizer, Vocabulary *vocabulary, Error *error);
void added_done(AddedSet *set);

/* Starts zeroed. [start, end) is the token with the white space that it takes in. */
typedef struct {
    const AddedToken *token;
    size_t start, end;
    size_t resume; /* where the token itself ends */
} AddedMatch;

/* Moves on to the next token: the leftmost, and the longest there. False if there is none. */
bool added_next(const AddedSet *set, const char *text, size_t length, AddedMatch *match);
