/* JSON files through jansson, with errors that name the file and the line. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* The file's top-level object; the caller drops it with json_decref. A BOM is ignored. */
json_t *json_read_object(const char *path, Error *error);

/* The same for a file that people edit, where a key given twice is a mistake. */
json_t *json_read_edited(const char *path, Error *error);

/* Indented, with reals to so many significant digits. The file appears whole or not at all. */
bool json_write_file(const json_t *object, int digits, const char *path, Error *error);

/* The string at `key`, or `fallback` where there is none. */
const char *json_text_or(const json_t *object, const char *key, const char *fallback);

/* A number, or null for NaN and infinity. */
json_t *json_figure(double value);

/* A string, or null for NULL. Text that is not UTF-8, as a path may be, is written with escapes. */
json_t *json_text(const char *text);

/* A path as text, made absolute if the file exists. */
json_t *json_path(const char *path);

/* Sets or appends `value`, whose reference they take; a NULL on either side is out of memory. */
bool json_put(json_t *object, const char *key, json_t *value, Error *error);
bool json_push(json_t *array, json_t *value, Error *error);
