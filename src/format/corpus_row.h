/* One row of a data set, in the layouts that are common on the Hub. */
#pragma once

#include <jansson.h>

#include "format/corpus.h"

typedef struct {
    const char *field; /* or NULL */
    const CorpusSink *sink;
    bool has_content; /* whether anything has gone to the sink */
} RowReader;

/* Whether the row is an object with the field, or with one of the usual ones. */
bool corpus_row_is_known(const RowReader *reader, const json_t *row);

bool corpus_row_read(RowReader *reader, json_t *row, Error *error);
