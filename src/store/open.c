/* Finding the history, and opening it for work. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "store/schema.h"

enum { RETRY_MILLISECONDS = 20 };

/* SQLite does not wait for the lock that this switch needs. */
static bool enter_wal_mode(Store *store, Error *error) {
    for (int waited = 0; !store_execute(store, "PRAGMA journal_mode = WAL", error);
         waited += sqlite3_sleep(RETRY_MILLISECONDS))
        if (sqlite3_errcode(store->db) != SQLITE_BUSY || waited >= STORE_BUSY_MILLISECONDS)
            return false;
    return true;
}

/* Even a reader leaves -wal and -shm files, and needs the right to. A file without a -wal is whole
 * by itself, and is opened as immutable, which makes neither. */
bool store_connect_read_only(Store *store, bool *immutable, Error *error) {
    Path real, log;
    if (!realpath(store->path.text, real.text))
        return error_system(error, store->path.text);
    if (!path_format(&log, error, "%s-wal", real.text))
        return false;
    *immutable = !path_exists(log.text);
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendall(text, "file:");
    for (const char *c = real.text; *c; c++)
        sqlite3_str_appendf(text, strchr("%?#", *c) ? "%%%02X" : "%c", *c);
    sqlite3_str_appendf(text, "?immutable=%d", *immutable);
    char *uri = sqlite3_str_finish(text);
    bool ok = uri && sqlite3_open_v2(uri, &store->db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI,
                                     NULL) == SQLITE_OK;
    sqlite3_free(uri);
    if (!ok)
        return store_fail(store, error);
    sqlite3_busy_timeout(store->db, STORE_BUSY_MILLISECONDS);
    return true;
}

static bool connect_for_writing(Store *store, Error *error) {
    if (sqlite3_open(store->path.text, &store->db) != SQLITE_OK)
        return store_fail(store, error);
    sqlite3_busy_timeout(store->db, STORE_BUSY_MILLISECONDS);
    return true;
}

static bool connect(Store *store, Error *error) {
    const char *path = store->path.text;
    bool exists = path_exists(path), immutable;
    if (!exists && !path_check_parent(path, error))
        return false;
    bool is_read_only = exists && access(path, W_OK) != 0;
    if (!(is_read_only ? store_connect_read_only(store, &immutable, error)
                       : connect_for_writing(store, error)))
        return false;
    size_t version;
    return schema_read_version(store, &version, error) &&
           (version == schema_latest() ||
            (enter_wal_mode(store, error) && schema_migrate(store, error))) &&
           store_execute(store, "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON", error);
}

bool store_locate(Path *file, const char *path, Error *error) {
    return path ? path_format(file, error, "%s", path)
                : path_xdg(file, "XDG_DATA_HOME", ".local/share", "ptqlens/history.db", error);
}

bool store_exists(const char *path) {
    Path file;
    Error ignored;
    return store_locate(&file, path, &ignored) && path_exists(file.text);
}

Store *store_open(const char *path, Error *error) {
    Store *store = memory_new(1, sizeof *store, error);
    if (store && store_locate(&store->path, path, error) &&
        path_make_parent(store->path.text, error) && connect(store, error))
        return store;
    store_close(store);
    return NULL;
}
