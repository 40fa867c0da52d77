/* JSON files through jansson, with errors that name the file and the line. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* The file's top-level object; the caller drops it with json_decref. A BOM is ignored. */
json_t *json_read_object(const char *path, Error *error);

/* The string at `key`, or `fallback` where there is none. */
const char *json_text_or(const json_t *object, const char *key, const char *fallback);
