/* Text as the model sees it: tokenized whole, then cut into windows of equal length. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/hash.h"
#include "token/tokenizer.h"

#define ALL_TOKENS SIZE_MAX

typedef enum { BOS_EACH, BOS_ONCE, BOS_NONE } BosMode;

extern const char *const bos_mode_names[3];
bool bos_mode_parse(const char *text, BosMode *mode);

typedef struct {
    const char *const *files;
    size_t file_count;
    const char *field; /* of rows of JSON; NULL for the usual ones */
    size_t tokens;     /* wanted, or ALL_TOKENS */
    size_t length;     /* of a window */
    BosMode bos;
} WindowRequest;

typedef struct {
    int32_t *ids; /* [count, length] */
    size_t count, length;
    Hash hash; /* of the ids and their shape */
} Windows;

/* Appends the ids of the request's files. Blank lines join files, rows and messages into one text;
 * rows of ids follow one another as they are. */
bool windows_tokenize(const Tokenizer *tokenizer, size_t vocabulary, const WindowRequest *request,
                      TokenList *list, Error *error);

/* Of n full windows, takes k evenly spread. Text shorter than a window gives one short window. */
bool windows_read(Windows *windows, const Tokenizer *tokenizer, size_t vocabulary,
                  const WindowRequest *request, Error *error);
void windows_free(Windows *windows);

static inline size_t windows_tokens(const Windows *windows) {
    return windows->count * windows->length;
}
