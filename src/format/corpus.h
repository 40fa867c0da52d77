/* Users' text files. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* The file as UTF-8 with LF line ends and no BOM, NUL-terminated; the caller frees it. Another
 * encoding, and a file with nothing but white space, are refused. */
char *corpus_read_text(const char *path, size_t *length, Error *error);
