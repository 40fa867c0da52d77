#include "export/export.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "export/workshop.h"
#include "plan/plan_file.h"

#define PLAN_COPY "ptqlens-plan.json"

bool export_check_rounds(const Export *export, Error *error) {
    for (size_t i = 0; i < export->plan->model->layer_count; i++)
        if (ptq_scheme_rounds(&export->plan->schemes[i]))
            return true;
    return error_set(error, "the plan rounds no layer's weights; --format dequantized writes it");
}

static bool check_plan(const ExportFormat *format, const Export *export, Error *error) {
    const Plan *plan = export->plan;
    if (format->target != &target_any && !model_can_run(plan->model))
        return error_set(
            error, "%s is a layer file, and %s needs a whole model; --format dequantized takes one",
            plan->model->name, format->name);
    if (target_check_all(format->target, plan->model, plan->schemes, error))
        return target_check_all(plan->target, plan->model, plan->schemes, error) &&
               (!format->check || format->check(export, error));
    Error cause = *error;
    const Target *other = target_that_loads(plan->model, plan->schemes);
    return error_set(error, "%s; for %s, plan again with --target %s%s%s%s", cause.message,
                     format->name, format->target->name, other ? " (as it is, the plan suits " : "",
                     other ? other->name : "", other ? ")" : "");
}

/* The bytes of a file, or of a folder's own files. */
static bool measure(const char *path, size_t *bytes, bool *has_folders, Error *error) {
    struct stat status;
    *has_folders = false;
    if (lstat(path, &status) != 0)
        return error_system(error, path);
    *bytes = S_ISDIR(status.st_mode) ? 0 : (size_t)status.st_size;
    if (!S_ISDIR(status.st_mode))
        return true;
    DIR *listing = opendir(path);
    if (!listing)
        return error_system(error, path);
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (path_is_plain_name(entry->d_name) &&
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            *has_folders |= S_ISDIR(status.st_mode);
            *bytes += (size_t)status.st_size;
        }
    closedir(listing);
    return true;
}

static bool lies_within(const char *path, const char *place) {
    Path inner, outer;
    if (!realpath(path, inner.text) || !realpath(place, outer.text))
        return false;
    char after = inner.text[strnlen(inner.text, strlen(outer.text))];
    return text_starts_with(inner.text, outer.text) && (after == '/' || after == '\0');
}

/* --force replaces an earlier export, which is flat; it does not remove a tree or the model. */
static bool check_destination(const ExportFormat *format, const Export *export, Error *error) {
    const char *path = export->destination;
    const Model *model = export->plan->model;
    struct stat status; /* of the name itself, which may be a link to nothing */
    if (lstat(path, &status) != 0)
        return path_check_parent(path, error);
    size_t bytes;
    bool has_folders;
    if (!export->options.force)
        return error_set(error, "%s exists; --force replaces it", path);
    if (path_is_folder(path) != format->is_folder)
        return error_set(error, "%s is in the way: %s writes a %s", path, format->name,
                         format->is_folder ? "folder" : "file");
    if (lies_within(model->folder.text, path) || lies_within(model->tensors.files[0].path, path) ||
        lies_within(".", path))
        return error_set(error, "%s holds the model or is the working folder, so it stays", path);
    return measure(path, &bytes, &has_folders, error) &&
           (!has_folders ||
            error_set(error, "%s has folders in it, so it is no export and stays", path));
}

bool export_check(const ExportFormat *format, const Export *export, Error *error) {
    return check_plan(format, export, error) && check_destination(format, export, error);
}

static bool write_inside(const ExportFormat *format, const Export *export, Error *error) {
    Path copy;
    if (!format->is_folder)
        return format->write(export, error);
    return path_make_folder(export->path, error) && format->write(export, error) &&
           path_format(&copy, error, "%s/" PLAN_COPY, export->path) &&
           plan_file_write(export->plan_object, copy.text, error);
}

bool export_write(const ExportFormat *format, Export *export, size_t *bytes, Error *error) {
    Workshop workshop;
    if (!workshop_open(&workshop, export->destination, error))
        return false;
    export->path = workshop.product.text;
    bool has_folders;
    /* The destination is checked again, as the work may have taken hours. */
    bool ok = write_inside(format, export, error) &&
              measure(export->path, bytes, &has_folders, error) &&
              check_destination(format, export, error) &&
              workshop_deliver(&workshop, export->destination, error);
    workshop_close(&workshop);
    export->path = NULL;
    return ok;
}
