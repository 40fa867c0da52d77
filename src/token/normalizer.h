/* The normalizer of tokenizer.json: NFC, Prepend and Replace, in any sequence. */
#pragma once

#include "base/json.h"

enum { NORMALIZER_STEPS = 8 };

typedef struct {
    enum { NORMALIZE_NFC, NORMALIZE_PREPEND, NORMALIZE_REPLACE } kind;
    const char *from, *to; /* borrowed from the file's JSON */
} NormalizerStep;

/* Starts zeroed. */
typedef struct {
    NormalizerStep steps[NORMALIZER_STEPS];
    size_t count;
} Normalizer;

bool normalizer_read(Normalizer *normalizer, const json_t *spec, Error *error);

/* Each takes valid UTF-8, and gives a new text with its length; the caller frees it. */
char *normalizer_apply(const Normalizer *normalizer, const char *text, size_t *length,
                       Error *error);
/* `prefix`, then the text with `to` for each `from`; a NULL `from` replaces nothing. */
char *normalizer_rewrite(const char *text, size_t *length, const char *prefix, const char *from,
                         const char *to, Error *error);
