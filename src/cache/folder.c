/* The cache as a whole: counting, clearing and evicting. */
#include "cache/cache_private.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "cache/lock.h"

enum { KEY_LENGTH = sizeof(Hash) - 1 };

typedef bool (*Visit)(void *context, const char *path, const struct stat *status, Error *error);

static bool is_entry_name(const char *name) {
    return strspn(name, "0123456789abcdef") == KEY_LENGTH && name[KEY_LENGTH] == '.' &&
           text_ends_with(name, CACHE_SUFFIX);
}

static bool visit_entries(const char *folder, Visit visit, void *context, Error *error) {
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || error_system(error, folder);
    bool ok = true;
    while (ok) {
        const struct dirent *entry = readdir(listing);
        if (!entry)
            break;
        if (!is_entry_name(entry->d_name))
            continue;
        Path path;
        struct stat status;
        ok = path_format(&path, error, "%s/%s", folder, entry->d_name);
        if (ok && lstat(path.text, &status) == 0 && S_ISREG(status.st_mode))
            ok = visit(context, path.text, &status, error);
    }
    closedir(listing);
    return ok;
}

typedef struct {
    CacheSetUsage *cache_sets;
    size_t count, capacity, bytes;
    int locks; /* if not -1, what dead programs left unfinished is removed and not counted */
} Census;

static void read_label(const char *path, char *label) {
    EntryHeader header = {0};
    FILE *file = fopen(path, "rbe");
    if (!file)
        return;
    if (fread(&header, sizeof header, 1, file) == 1)
        text_format(label, CACHE_LABEL, "%.*s", CACHE_LABEL - 1, header.label);
    fclose(file);
}

static bool is_unclaimed(int locks, const char *name) {
    if (lock_try(locks, name) != LOCK_TAKEN)
        return false;
    lock_release(locks, name);
    return true;
}

static bool is_abandoned(int locks, const char *path) {
    const char *name = path_name(path) + KEY_LENGTH + 1;
    if (!text_starts_with(name, CACHE_UNFINISHED))
        return false;
    name += strlen(CACHE_UNFINISHED);
    EntryName writer;
    text_format(writer.text, sizeof writer.text, "%.*s", (int)strcspn(name, "-."), name);
    return is_unclaimed(locks, writer.text);
}

static bool count_entry(void *context, const char *path, const struct stat *status, Error *error) {
    Census *census = context;
    if (census->locks >= 0 && is_abandoned(census->locks, path) && unlink(path) == 0)
        return true;
    CacheSetUsage found = {0};
    memcpy(found.key.text, path_name(path), KEY_LENGTH);
    size_t i = 0;
    while (i < census->count && strcmp(census->cache_sets[i].key.text, found.key.text) != 0)
        i++;
    if (i == census->count) {
        if (!memory_reserve(&census->cache_sets, &census->capacity, i + 1, sizeof found, error))
            return false;
        read_label(path, found.label);
        census->cache_sets[census->count++] = found;
    }
    CacheSetUsage *cache_set = &census->cache_sets[i];
    double used = (double)status->st_mtim.tv_sec + (double)status->st_mtim.tv_nsec / 1e9;
    cache_set->used = used > cache_set->used ? used : cache_set->used;
    cache_set->files++;
    cache_set->bytes += (size_t)status->st_size;
    census->bytes += (size_t)status->st_size;
    return true;
}

static int compare_labels(const void *left, const void *right) {
    return strcmp(((const CacheSetUsage *)left)->label, ((const CacheSetUsage *)right)->label);
}

static int compare_use(const void *left, const void *right) {
    double a = ((const CacheSetUsage *)left)->used, b = ((const CacheSetUsage *)right)->used;
    return (a > b) - (a < b);
}

bool cache_list(const char *folder, CacheSetUsage **cache_sets, size_t *count, Error *error) {
    Census census = {.locks = -1};
    if (!visit_entries(folder, count_entry, &census, error)) {
        free(census.cache_sets);
        return false;
    }
    if (census.count)
        qsort(census.cache_sets, census.count, sizeof(CacheSetUsage), compare_labels);
    *cache_sets = census.cache_sets;
    *count = census.count;
    return true;
}

typedef struct {
    const char *key; /* or more of a file's name; "" for every set */
    const EntryName *spared;
    size_t spared_count;
    size_t bytes;
} Removal;

static bool is_spared(const Removal *removal, const char *file) {
    const char *name = file + KEY_LENGTH + 1;
    for (size_t i = 0; i < removal->spared_count; i++) {
        const char *own = removal->spared[i].text;
        if (text_starts_with(name, own) && strcmp(name + strlen(own), CACHE_SUFFIX) == 0)
            return true;
    }
    return false;
}

static bool remove_entry(void *context, const char *path, const struct stat *status, Error *error) {
    Removal *removal = context;
    if (!text_starts_with(path_name(path), removal->key) || is_spared(removal, path_name(path)))
        return true;
    if (unlink(path) != 0 && errno != ENOENT)
        return error_system(error, path);
    removal->bytes += (size_t)status->st_size;
    return true;
}

bool cache_set_remove_others(const CacheSet *cache_set, const char *prefix, const EntryName *spared,
                             size_t count, Error *error) {
    char start[sizeof(Hash) + sizeof(EntryName)];
    text_format(start, sizeof start, "%s.%s", cache_set->key.text, prefix);
    Removal removal = {.key = start, .spared = spared, .spared_count = count};
    return visit_entries(cache_set->folder.text, remove_entry, &removal, error);
}

bool cache_clear(const char *folder, size_t *bytes, Error *error) {
    Removal removal = {.key = ""};
    bool ok = visit_entries(folder, remove_entry, &removal, error);
    *bytes = removal.bytes;
    return ok;
}

/* What cannot be locked or removed stays: that is no reason to fail the job that wants room. */
size_t cache_trim(const char *folder, size_t keep) {
    Error ignored;
    Census census = {.locks = locks_open(folder)};
    if (census.locks < 0)
        return 0;
    if (visit_entries(folder, count_entry, &census, &ignored) && census.count)
        qsort(census.cache_sets, census.count, sizeof(CacheSetUsage), compare_use);
    else
        census.count = 0;
    for (size_t i = 0; i < census.count && census.bytes > keep; i++) {
        Removal removal = {.key = census.cache_sets[i].key.text};
        if (lock_try(census.locks, removal.key) != LOCK_TAKEN)
            continue;
        visit_entries(folder, remove_entry, &removal, &ignored);
        lock_release(census.locks, removal.key);
        census.bytes -= size_min(removal.bytes, census.bytes);
    }
    close(census.locks);
    free(census.cache_sets);
    return census.bytes;
}

/* A folder that is yet to be made will be on the disk of its nearest parent. */
static bool free_on_disk(const char *folder, size_t *bytes, Error *error) {
    Path copy;
    if (!path_format(&copy, error, "%s", folder))
        return false;
    char *nearest = copy.text;
    struct statvfs disk;
    while (statvfs(nearest, &disk) != 0) {
        if (errno != ENOENT || strcmp(nearest, ".") == 0)
            return error_system(error, folder);
        nearest = dirname(nearest);
    }
    *bytes = disk.f_bavail * disk.f_frsize;
    return true;
}

bool cache_count(const char *folder, CacheRoom *room, Error *error) {
    CacheSetUsage *cache_sets;
    size_t count;
    if (!free_on_disk(folder, &room->free, error) ||
        !cache_list(folder, &cache_sets, &count, error))
        return false;
    int locks = locks_open(folder);
    for (size_t i = 0; i < count; i++) {
        room->used += cache_sets[i].bytes;
        room->evictable += is_unclaimed(locks, cache_sets[i].key.text) ? cache_sets[i].bytes : 0;
    }
    if (locks >= 0)
        close(locks);
    free(cache_sets);
    return true;
}
