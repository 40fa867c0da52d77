/* The shell commands that reproduce an entry of the history. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* A list of lines, for an entry from history_entry. `database` is the history's path if it is not
 * the usual one, else NULL. The caller drops the list. */
json_t *entry_commands(const json_t *entry, const char *database, Error *error);
