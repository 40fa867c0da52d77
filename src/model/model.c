#include "model/model.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "hub/hub.h"
#include "model/assemble.h"

#define WEIGHTS_FILE "model.safetensors"
#define INDEX_FILE WEIGHTS_FILE ".index.json"

static bool folder_has(const char *folder, const char *name) {
    Path path;
    Error ignored;
    return path_format(&path, &ignored, "%s/%s", folder, name) && path_exists(path.text);
}

static bool map_weights(Model *model, Error *error) {
    const char *folder = model->folder.text;
    Path path;
    if (folder_has(folder, WEIGHTS_FILE))
        return path_format(&path, error, "%s/" WEIGHTS_FILE, folder) &&
               tensors_add_file(&model->tensors, path.text, error);
    if (folder_has(folder, INDEX_FILE))
        return tensors_add_index(&model->tensors, folder, INDEX_FILE, error);
    return error_set(error, "%s: it has neither " WEIGHTS_FILE " nor " INDEX_FILE, folder);
}

static bool open_folder(Model *model, Error *error) {
    Path path;
    if (!map_weights(model, error) ||
        !path_format(&path, error, "%s/config.json", model->folder.text))
        return false;
    json_t *config = json_read_object(path.text, error);
    if (!config)
        return false;
    const Family *family = family_read(config, &model->architecture, error);
    char *settings = json_dumps(config, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(config);
    bool ok = settings || error_set(error, "out of memory");
    if (ok)
        model->config_hash = hash_bytes(settings, strlen(settings));
    free(settings);
    if (!ok || !family)
        return error_about(error, "%s", path.text);
    return assemble_decoder(model, family, error);
}

/* A checkpoint's own weights file, or one of its shards, stands for the checkpoint. */
static bool open_file(Model *model, const char *source, Error *error) {
    Path copy;
    if (!path_format(&copy, error, "%s", source))
        return false;
    const char *folder = dirname(copy.text), *name = path_name(source);
    bool is_shard = text_starts_with(name, "model-") && folder_has(folder, INDEX_FILE);
    if ((is_shard || strcmp(name, WEIGHTS_FILE) == 0) && folder_has(folder, "config.json"))
        return path_format(&model->folder, error, "%s", folder) && open_folder(model, error);
    return tensors_add_file(&model->tensors, source, error) && assemble_loose(model, error);
}

/* A mistyped path can have the form of a Hub id, and should not be sent to the Hub. */
static bool names_hub_model(const char *source) {
    return hub_is_id(source) && !text_ends_with(source, ".safetensors");
}

static bool open_source(Model *model, const char *source, const Progress *progress, Error *error) {
    if (strcmp(source, "demo") == 0)
        return path_bundled(&model->folder, "demo/model", error) && open_folder(model, error);
    if (path_is_folder(source))
        return path_format(&model->folder, error, "%s", source) && open_folder(model, error);
    if (path_exists(source))
        return open_file(model, source, error);
    if (names_hub_model(source))
        return hub_resolve(source, &model->folder, progress, error) && open_folder(model, error);
    return error_set(error, "%s: no such file or folder (a Hub id is written ORG/NAME)", source);
}

Model *model_open(const char *source, const Progress *progress, Error *error) {
    Model *model = memory_new(1, sizeof *model, error);
    if (!model)
        return NULL;
    text_format(model->name, sizeof model->name, "%s", source);
    model->tokens_layer = model->positions_layer = model->head_layer = NO_LAYER;
    if (open_source(model, source, progress, error))
        return model;
    model_free(model);
    return NULL;
}

void model_free(Model *model) {
    if (!model)
        return;
    tensors_free(&model->tensors);
    free(model->layers);
    free(model->stages);
    free(model);
}
