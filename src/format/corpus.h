/* Users' text files: plain text, or rows of JSON that hold text, chats or token ids. */
#pragma once

#include <stddef.h>

#include "base/error.h"

#define CORPUS_STDIN "-"

/* Receives a file's content in order. */
typedef struct {
    /* A plain file, or one row, message or field: valid UTF-8, never empty. */
    bool (*text)(void *context, const char *text, size_t length, Error *error);
    /* A whole number, not negative, and of any size. */
    bool (*id)(void *context, double id, Error *error);
    void *context;
} CorpusSink;

/* `field` is the key to read in each row, or NULL for the usual ones. A BOM is dropped and CRLF
 * reads as LF. Another encoding, a bad row, and a file with no content are refused. */
bool corpus_read(const char *path, const char *field, const CorpusSink *sink, Error *error);

/* The path as a message should give it. */
const char *corpus_name(const char *path);
