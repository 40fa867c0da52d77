#include "calibrate/matrices.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "ptq/lower.h"

#define STAGE_PREFIX "matrix-%zu-"

EntryName matrix_name(size_t stage, MatrixKind kind, const char *owner, ...) {
    static const char *const kinds[] = {"hessian", "fisher", "coupling"};
    EntryName own, name;
    va_list arguments;
    va_start(arguments, owner);
    vsnprintf(own.text, sizeof own.text, owner, arguments);
    va_end(arguments);
    text_format(name.text, sizeof name.text, STAGE_PREFIX "%s-%s", stage, kinds[kind], own.text);
    return name;
}

size_t matrix_size(size_t side) {
    return ptq_lower_count(side) * sizeof(float);
}

bool matrix_keep(const Stream *stream, EntryName name, const float *square, size_t side,
                 float scale, Error *error) {
    Blob blob;
    if (!cache_set_create(&stream->cache_set, matrix_size(side), &blob, error))
        return false;
    ptq_lower_pack(square, side, scale, blob.data);
    bool ok = cache_set_keep(&stream->cache_set, name.text, &blob, error);
    blob_close(&blob);
    return ok;
}

bool matrices_keep_only(const Stream *stream, size_t stage, Error *error) {
    bool ok = true;
    for (size_t other = 0; ok && other < stream->model->architecture.blocks; other++) {
        EntryName prefix;
        text_format(prefix.text, sizeof prefix.text, STAGE_PREFIX, other);
        ok = other == stage ||
             cache_set_remove_others(&stream->cache_set, prefix.text, NULL, 0, error);
    }
    return ok;
}
