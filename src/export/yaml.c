#include "export/yaml.h"

#include "base/file.h"

static bool write_line_of(FILE *stream, const json_t *value) {
    return json_dumpf(value, stream, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) == 0 &&
           fputc('\n', stream) != EOF;
}

static bool write_mapping(FILE *stream, json_t *object, int indent) {
    const char *key;
    json_t *value;
    bool ok = true;
    json_object_foreach(object, key, value) {
        bool is_block = json_object_size(value) > 0 || json_array_size(value) > 0;
        fprintf(stream, "%*s%s:%c", indent, "", key, is_block ? '\n' : ' ');
        ok = ok &&
             (is_block ? write_mapping(stream, value, indent + 2) : write_line_of(stream, value));
        for (size_t i = 0; ok && i < json_array_size(value); i++) {
            fprintf(stream, "%*s- ", indent + 2, "");
            ok = write_line_of(stream, json_array_get(value, i));
        }
    }
    return ok;
}

bool yaml_write_file(json_t *object, const char *path, Error *error) {
    AtomicFile file;
    if (!atomic_begin(&file, path, error))
        return false;
    if (write_mapping(file.stream, object, 0))
        return atomic_commit(&file, error);
    error_format_system(error, path);
    atomic_abandon(&file);
    return false;
}
