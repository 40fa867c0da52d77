#include "base/json.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"

enum { JSON_FILE_LIMIT = 200000000 };

static json_t *read_object(const char *path, size_t flags, Error *error) {
    size_t size;
    char *bytes = file_read(path, JSON_FILE_LIMIT, &size, error);
    if (!bytes)
        return NULL;
    size_t skipped = text_starts_with(bytes, UTF8_BOM) ? sizeof UTF8_BOM - 1 : 0;
    json_error_t problem;
    json_t *root = json_loadb(bytes + skipped, size - skipped, flags, &problem);
    bool is_pointer = text_starts_with(bytes, "version https://git-lfs");
    free(bytes);
    if (json_is_object(root))
        return root;
    if (is_pointer)
        error_set(error, "%s: this is a Git LFS pointer; run `git lfs pull` in that folder", path);
    else if (root)
        error_set(error, "%s: expected a JSON object", path);
    else
        error_set(error, "%s: line %d is not valid JSON: %s", path, problem.line, problem.text);
    json_decref(root);
    return NULL;
}

json_t *json_read_object(const char *path, Error *error) {
    return read_object(path, JSON_ALLOW_NUL, error);
}

json_t *json_read_edited(const char *path, Error *error) {
    return read_object(path, JSON_REJECT_DUPLICATES, error);
}

const char *json_text_or(const json_t *object, const char *key, const char *fallback) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

json_t *json_figure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_text(const char *text) {
    if (!text)
        return json_null();
    json_t *string = json_string(text);
    char escaped[PATH_MAX];
    return string ? string : json_string(text_printable(escaped, sizeof escaped, text));
}

json_t *json_path(const char *path) {
    Path absolute;
    return json_text(realpath(path, absolute.text) ? absolute.text : path);
}

bool json_put(json_t *object, const char *key, json_t *value, Error *error) {
    return json_object_set_new(object, key, value) == 0 || error_set(error, "out of memory");
}

bool json_push(json_t *array, json_t *value, Error *error) {
    return json_array_append_new(array, value) == 0 || error_set(error, "out of memory");
}

bool json_write_file(const json_t *object, int digits, const char *path, Error *error) {
    AtomicFile file;
    if (!atomic_begin(&file, path, error))
        return false;
    if (json_dumpf(object, file.stream, JSON_INDENT(2) | JSON_REAL_PRECISION(digits)) != 0 &&
        !ferror(file.stream)) {
        atomic_abandon(&file);
        return error_set(error, "out of memory");
    }
    fputc('\n', file.stream);
    return atomic_commit(&file, error);
}
