#include "base/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

#define SUFFIX ".ptqlens-cache"
#define UNFINISHED "unfinished"

typedef struct {
    _Alignas(64) Hash checksum;
    char label[CACHE_LABEL];
} Header;

static Header *header_of(const Blob *blob) {
    return (Header *)blob->data - 1;
}

static bool entry_path(const Shelf *shelf, const char *name, Path *path, Error *error) {
    return path_format(path, error, "%s/%s.%s" SUFFIX, shelf->folder.text, shelf->key.text, name);
}

/* Covers the name, so that a file cannot pass for another entry. */
static Hash checksum(const Shelf *shelf, const char *name, const Blob *blob) {
    return hash_extend(hash_extend_text(shelf->key, "%s", name), blob->data, blob->size);
}

static bool map_blob(Blob *blob, int descriptor, size_t size, int protection) {
    Header *header = mmap(NULL, sizeof(Header) + size, protection, MAP_SHARED, descriptor, 0);
    if (header == MAP_FAILED)
        return false;
    blob->data = header + 1;
    blob->size = size;
    return true;
}

static void discard_file(Blob *blob) {
    if (blob->unfinished)
        unlink(blob->unfinished);
    free(blob->unfinished);
    blob->unfinished = NULL;
}

void blob_close(Blob *blob) {
    if (blob->data)
        munmap(header_of(blob), sizeof(Header) + blob->size);
    discard_file(blob);
    *blob = (Blob){0};
}

static int open_entry(const Shelf *shelf, const char *name, size_t size, Path *path) {
    Error ignored;
    int descriptor =
        entry_path(shelf, name, path, &ignored) ? open(path->text, O_RDONLY | O_CLOEXEC) : -1;
    struct stat status;
    if (descriptor < 0 ||
        (fstat(descriptor, &status) == 0 && (size_t)status.st_size == sizeof(Header) + size))
        return descriptor;
    close(descriptor);
    return -1;
}

bool shelf_has(const Shelf *shelf, const char *name, size_t size) {
    Path path;
    int descriptor = open_entry(shelf, name, size, &path);
    return descriptor >= 0 && close(descriptor) == 0;
}

bool shelf_get(const Shelf *shelf, const char *name, size_t size, Blob *blob) {
    *blob = (Blob){0};
    Path path;
    int descriptor = open_entry(shelf, name, size, &path);
    if (descriptor < 0)
        return false;
    bool mapped = map_blob(blob, descriptor, size, PROT_READ);
    close(descriptor);
    if (!mapped)
        return false;
    Hash actual = checksum(shelf, name, blob);
    if (memcmp(&actual, &header_of(blob)->checksum, sizeof actual) == 0)
        return true;
    blob_close(blob);
    unlink(path.text);
    return false;
}

void shelf_remove(const Shelf *shelf, const char *name) {
    Path path;
    Error ignored;
    if (entry_path(shelf, name, &path, &ignored))
        unlink(path.text);
}

bool shelf_lost(const Shelf *shelf, Error *error) {
    return error_set(error, "%s: a cache entry cannot be read back", shelf->folder.text);
}

static bool cannot_write(const Shelf *shelf, size_t size, Error *error) {
    char bytes[32];
    error_system(error, shelf->folder.text);
    return error_about(error, "cannot add %s to the cache (--cache chooses its folder)",
                       text_bytes(bytes, sizeof bytes, (double)size));
}

bool shelf_create(const Shelf *shelf, size_t size, Blob *blob, Error *error) {
    *blob = (Blob){0};
    Path path;
    if (!path_make_folder(shelf->folder.text, error) ||
        !entry_path(shelf, UNFINISHED "-XXXXXX", &path, error))
        return false;
    int descriptor = mkostemps(path.text, strlen(SUFFIX), O_CLOEXEC);
    if (descriptor < 0)
        return cannot_write(shelf, size, error);
    /* Reserved now, since a full disk under a mapping would be a crash. */
    errno = posix_fallocate(descriptor, 0, (off_t)(sizeof(Header) + size));
    bool ok = (errno == 0 && map_blob(blob, descriptor, size, PROT_READ | PROT_WRITE)) ||
              cannot_write(shelf, size, error);
    close(descriptor);
    if (ok && (blob->unfinished = memory_printf(error, "%s", path.text))) {
        memcpy(header_of(blob)->label, shelf->label, CACHE_LABEL);
        return true;
    }
    unlink(path.text);
    blob_close(blob);
    return false;
}

bool shelf_scratch(const Shelf *shelf, size_t size, Blob *blob, Error *error) {
    if (!shelf_create(shelf, size, blob, error))
        return false;
    discard_file(blob);
    return true;
}

bool shelf_keep(const Shelf *shelf, const char *name, Blob *blob, Error *error) {
    Path path;
    if (!entry_path(shelf, name, &path, error))
        return false;
    header_of(blob)->checksum = checksum(shelf, name, blob);
    /* The file is gone if the cache was cleared meanwhile, and the mapping still serves. */
    if (rename(blob->unfinished, path.text) != 0 && errno != ENOENT)
        return error_system(error, path.text);
    free(blob->unfinished);
    blob->unfinished = NULL;
    return true;
}

bool shelf_put(const Shelf *shelf, const char *name, const void *bytes, size_t size, Error *error) {
    Blob blob;
    if (!shelf_create(shelf, size, &blob, error))
        return false;
    memcpy(blob.data, bytes, size);
    bool ok = shelf_keep(shelf, name, &blob, error);
    blob_close(&blob);
    return ok;
}

typedef bool (*Visit)(void *context, const char *path, const struct stat *status, Error *error);

static bool visit_entries(const char *folder, Visit visit, void *context, Error *error) {
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || error_system(error, folder);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(listing));) {
        Path path;
        struct stat status;
        if (text_ends_with(entry->d_name, SUFFIX))
            ok = path_format(&path, error, "%s/%s", folder, entry->d_name) &&
                 (stat(path.text, &status) != 0 || visit(context, path.text, &status, error));
    }
    closedir(listing);
    return ok;
}

typedef struct {
    ShelfUsage *shelves;
    size_t count, capacity;
} Census;

static void read_label(const char *path, char *label) {
    Header header = {0};
    FILE *file = fopen(path, "rbe");
    if (!file)
        return;
    if (fread(&header, sizeof header, 1, file) == 1)
        text_format(label, CACHE_LABEL, "%.*s", CACHE_LABEL - 1, header.label);
    fclose(file);
}

static bool count_entry(void *context, const char *path, const struct stat *status, Error *error) {
    Census *census = context;
    ShelfUsage found = {0};
    text_format(found.key.text, sizeof found.key.text, "%s", path_name(path));
    size_t i = 0;
    while (i < census->count && strcmp(census->shelves[i].key.text, found.key.text) != 0)
        i++;
    if (i == census->count) {
        if (!memory_reserve(&census->shelves, &census->capacity, i + 1, sizeof found, error))
            return false;
        read_label(path, found.label);
        census->shelves[census->count++] = found;
    }
    census->shelves[i].files++;
    census->shelves[i].bytes += (size_t)status->st_size;
    return true;
}

static int compare_labels(const void *left, const void *right) {
    return strcmp(((const ShelfUsage *)left)->label, ((const ShelfUsage *)right)->label);
}

bool cache_list(const char *folder, ShelfUsage **shelves, size_t *count, Error *error) {
    Census census = {0};
    if (!visit_entries(folder, count_entry, &census, error)) {
        free(census.shelves);
        return false;
    }
    if (census.count)
        qsort(census.shelves, census.count, sizeof(ShelfUsage), compare_labels);
    *shelves = census.shelves;
    *count = census.count;
    return true;
}

static bool remove_entry(void *context, const char *path, const struct stat *status, Error *error) {
    *(size_t *)context += (size_t)status->st_size;
    return unlink(path) == 0 || errno == ENOENT || error_system(error, path);
}

bool cache_clear(const char *folder, size_t *bytes, Error *error) {
    *bytes = 0;
    return visit_entries(folder, remove_entry, bytes, error);
}
