/* Paths and folders. A Path holds the longest path that the system accepts. */
#pragma once

#include <limits.h>

#include "base/error.h"

typedef struct {
    char text[PATH_MAX];
} Path;

bool path_format(Path *path, Error *error, const char *format, ...) PRINTF_LIKE(3);

/* These follow symbolic links. */
bool path_exists(const char *path);
bool path_is_folder(const char *path);

/* What follows the last slash. */
const char *path_name(const char *path);

/* True for a name that stays inside its folder: not empty, no slash, neither "." nor "..". */
bool path_is_plain_name(const char *name);

/* Creates the missing folders of `path`: all of it, or all but its last part. */
bool path_make_folder(const char *path, Error *error);
bool path_make_parent(const char *path, Error *error);

/* Whether a file could be made at `path`, asked before long work. */
bool path_check_parent(const char *path, Error *error);

/* $VARIABLE/leaf, or $HOME/fallback/leaf when the variable is unset or empty. */
bool path_xdg(Path *path, const char *variable, const char *fallback, const char *leaf,
              Error *error);

/* A bundled file or folder, such as "demo/model". */
bool path_bundled(Path *path, const char *leaf, Error *error);
