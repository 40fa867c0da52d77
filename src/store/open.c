/* Finding the history, and opening it for work. */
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

static bool connect(Store *store, Error *error) {
    if (sqlite3_open(store->path.text, &store->db) != SQLITE_OK)
        return error_set(error, "%s: %s", store->path.text, sqlite3_errmsg(store->db));
    sqlite3_busy_timeout(store->db, STORE_BUSY_MILLISECONDS);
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
