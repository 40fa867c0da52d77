#include "hub/repo.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

/* The length of the name that starts `text`; 0 for one that starts with a dot, as ".." does. */
static size_t name_length(const char *text, const char *characters) {
    return text[0] == '.' ? 0 : strspn(text, characters);
}

/* "--" parts the names in a folder's name, so the Hub allows it in neither. */
static bool take_name(char *out, const char **text) {
    size_t length = name_length(*text, NAME_CHARACTERS);
    if (length == 0 || length > REPO_NAME_LIMIT)
        return false;
    memcpy(out, *text, length);
    *text += length;
    return !strstr(out, "--");
}

/* Names with slashes between them, as in "refs/pr/7". */
static bool is_revision(const char *text) {
    for (;; text++) {
        size_t length = name_length(text, NAME_CHARACTERS "+");
        text += length;
        if (length == 0 || *text != '/')
            return length > 0 && *text == '\0';
    }
}

bool repo_parse_id(RepoId *id, const char *text) {
    *id = (RepoId){.revision = "main"};
    if (!take_name(id->owner, &text) || *text++ != '/' || !take_name(id->name, &text))
        return false;
    if (*text == '\0')
        return true;
    if (*text++ != '@' || !is_revision(text) || strlen(text) >= sizeof id->revision)
        return false;
    memcpy(id->revision, text, strlen(text) + 1);
    return true;
}

const char *hub_variable(const char *name) {
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

bool hub_home_path(Path *path, const char *leaf, Error *error) {
    const char *chosen = hub_variable("HF_HOME");
    Path usual;
    return (chosen || path_xdg(&usual, "XDG_CACHE_HOME", ".cache", "huggingface", error)) &&
           path_format(path, error, "%s/%s", chosen ? chosen : usual.text, leaf);
}

bool repo_set_commit(Repo *repo, const char *text) {
    if (strspn(text, "0123456789abcdef") != COMMIT_LENGTH || text[COMMIT_LENGTH])
        return false;
    memcpy(repo->commit, text, sizeof repo->commit);
    return true;
}

static bool ref_path(const Repo *repo, Path *path, Error *error) {
    return path_format(path, error, "%s/refs/%s", repo->folder.text, repo->id.revision);
}

/* A missing or damaged ref leaves the commit unknown, and the next download writes it anew. */
static void read_ref(Repo *repo) {
    Path path;
    Error ignored;
    size_t size;
    char *text = ref_path(repo, &path, &ignored) ? file_read(path.text, 64, &size, &ignored) : NULL;
    if (text)
        repo_set_commit(repo, text);
    free(text);
}

bool repo_locate(Repo *repo, const RepoId *id, Error *error) {
    *repo = (Repo){.id = *id};
    const char *chosen = hub_variable("HF_HUB_CACHE");
    Path usual;
    if (!chosen && !hub_home_path(&usual, "hub", error))
        return false;
    const char *cache = chosen ? chosen : usual.text;
    if (!path_format(&repo->folder, error, "%s/models--%s--%s", cache, id->owner, id->name) ||
        !path_format(&repo->locks, error, "%s/.locks/%s", cache, path_name(repo->folder.text)))
        return false;
    if (!repo_set_commit(repo, id->revision))
        read_ref(repo);
    return true;
}

bool repo_save_ref(const Repo *repo, Error *error) {
    if (strcmp(repo->id.revision, repo->commit) == 0)
        return true;
    Path path;
    return ref_path(repo, &path, error) && path_make_parent(path.text, error) &&
           file_write(path.text, repo->commit, COMMIT_LENGTH, error);
}

bool repo_snapshot_path(const Repo *repo, const char *file, Path *path, Error *error) {
    return path_format(path, error, "%s/snapshots/%s%s%s", repo->folder.text, repo->commit,
                       file[0] ? "/" : "", file);
}

bool repo_has(const Repo *repo, const char *file) {
    Path path;
    Error ignored;
    return repo_snapshot_path(repo, file, &path, &ignored) && path_exists(path.text);
}

static bool mark_path(const Repo *repo, const char *file, Path *path, Error *error) {
    return path_format(path, error, "%s/.no_exist/%s/%s", repo->folder.text, repo->commit, file);
}

bool repo_is_marked_absent(const Repo *repo, const char *file) {
    Path path;
    Error ignored;
    return mark_path(repo, file, &path, &ignored) && path_exists(path.text);
}

bool repo_mark_absent(const Repo *repo, const char *file, Error *error) {
    Path path;
    return mark_path(repo, file, &path, error) && path_make_parent(path.text, error) &&
           file_write(path.text, "", 0, error);
}

bool repo_link(const Repo *repo, const char *file, const char *etag, Error *error) {
    Path link, target;
    if (!repo_snapshot_path(repo, file, &link, error) || !path_make_parent(link.text, error) ||
        !path_format(&target, error, "../../blobs/%s", etag))
        return false;
    if (path_exists(link.text))
        return true;
    unlink(link.text); /* it may lead to a blob that was deleted */
    return symlink(target.text, link.text) == 0 || errno == EEXIST ||
           error_system(error, link.text);
}
