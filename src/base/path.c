#include "base/path.h"

#include <errno.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "build_config.h"

bool path_format(Path *path, Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof path->text)
        return error_set(error, "%.60s...: the path is too long", path->text);
    return true;
}

bool path_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0;
}

bool path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_is_plain_name(const char *name) {
    return name[0] && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

bool path_make_parent(const char *path, Error *error) {
    Path copy;
    return path_format(&copy, error, "%s", path) && path_make_folder(dirname(copy.text), error);
}

bool path_check_parent(const char *path, Error *error) {
    Path copy;
    return path_format(&copy, error, "%s", path) &&
           (access(dirname(copy.text), W_OK) == 0 || error_system(error, path));
}

bool path_make_folder(const char *path, Error *error) {
    if (path_is_folder(path))
        return true;
    if (!path_make_parent(path, error))
        return false;
    if (mkdir(path, 0777) == 0)
        return true;
    if (errno != EEXIST)
        return error_system(error, path);
    return path_is_folder(path) || error_set(error, "%s: not a folder", path);
}

bool path_xdg(Path *path, const char *variable, const char *fallback, const char *leaf,
              Error *error) {
    const char *root = getenv(variable);
    if (root && root[0])
        return path_format(path, error, "%s/%s", root, leaf);
    const char *home = getenv("HOME");
    if (!home || !home[0])
        return error_set(error, "neither %s nor HOME is set", variable);
    return path_format(path, error, "%s/%s/%s", home, fallback, leaf);
}

bool path_bundled(Path *path, const char *leaf, Error *error) {
    /* A build folder links to the checkout's data; an installed program has its own copy. */
    Path program;
    if (realpath("/proc/self/exe", program.text) &&
        path_format(path, error, "%s/ptqlens-data/%s", dirname(program.text), leaf) &&
        realpath(path->text, program.text))
        return path_format(path, error, "%s", program.text);
    return path_format(path, error, "%s/%s", PTQLENS_DATA_DIR, leaf);
}
