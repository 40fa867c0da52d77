#include "model/identity.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/cache.h"
#include "base/text.h"

/* A file written this recently could change again within the same timestamp. */
enum { SETTLED_SECONDS = 2 };

static bool stamp_files(const Model *model, Hash *stamp, bool *settled, Error *error) {
    *stamp = model->config_hash;
    *settled = true;
    for (size_t i = 0; i < model->tensors.file_count; i++) {
        const char *path = model->tensors.files[i].path;
        struct stat status;
        if (stat(path, &status) != 0)
            return error_system(error, path);
        int64_t facts[] = {(int64_t)status.st_dev, (int64_t)status.st_ino, status.st_size,
                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
        *stamp = hash_extend(*stamp, facts, sizeof facts);
        *settled = *settled && time(NULL) - status.st_ctim.tv_sec > SETTLED_SECONDS;
    }
    return true;
}

static bool hash_content(const Model *model, Hash *hash, const Progress *progress, Error *error) {
    *hash = model->config_hash;
    for (size_t i = 0; i < model->tensors.count; i++) {
        const Tensor *tensor = &model->tensors.tensors[i];
        *hash = hash_extend_text(*hash, "%s %s", tensor->name, tensor->dtype_name);
        *hash = hash_extend(*hash, tensor->shape, tensor->rank * sizeof *tensor->shape);
        *hash = hash_extend(*hash, tensor->data, tensor->bytes);
        if (!progress_step(progress, "reading the checkpoint", i + 1, model->tensors.count, error))
            return false;
    }
    return true;
}

bool model_hash(const Model *model, const Path *cache_folder, Hash *hash, const Progress *progress,
                Error *error) {
    Shelf shelf = {.folder = *cache_folder};
    text_format(shelf.label, sizeof shelf.label, "%s: its hash", model->name);
    bool settled;
    Blob blob;
    if (!stamp_files(model, &shelf.key, &settled, error))
        return false;
    if (shelf_get(&shelf, "hash", sizeof *hash, &blob)) {
        memcpy(hash, blob.data, sizeof *hash);
        blob_close(&blob);
        return true;
    }
    return hash_content(model, hash, progress, error) &&
           (!settled || shelf_put(&shelf, "hash", hash, sizeof *hash, error));
}
