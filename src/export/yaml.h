/* A JSON object as block-style YAML. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Keys must be plain words. Scalars and the items of lists are written as JSON, which YAML reads
 * alike, so any string stays text. */
bool yaml_write_file(json_t *object, const char *path, Error *error);
