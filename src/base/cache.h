/* Results that can be computed again, on disk under a content key. Each entry carries a checksum,
 * so one that is damaged or half written is simply missing. Programs may share a folder. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/path.h"

enum { CACHE_LABEL = 192 };

/* The entries that belong to one key. */
typedef struct {
    Path folder;
    Hash key;
    char label[CACHE_LABEL]; /* for `cache list` */
} Shelf;

/* A mapped entry or scratch file; zeroed when closed. */
typedef struct {
    void *data; /* aligned to 64 bytes */
    size_t size;
    char *unfinished; /* the path of a file that is not yet an entry */
} Blob;

/* shelf_has only looks; shelf_get maps and verifies, and removes what is damaged. */
bool shelf_has(const Shelf *shelf, const char *name, size_t size);
bool shelf_get(const Shelf *shelf, const char *name, size_t size, Blob *blob);

void shelf_remove(const Shelf *shelf, const char *name);

/* The error for an entry that was just written and is missing. Returns false. */
bool shelf_lost(const Shelf *shelf, Error *error);

/* A zeroed, writable blob whose disk space is reserved. It vanishes when closed, unless
 * shelf_keep has made it an entry. */
bool shelf_create(const Shelf *shelf, size_t size, Blob *blob, Error *error);
bool shelf_keep(const Shelf *shelf, const char *name, Blob *blob, Error *error);
bool shelf_put(const Shelf *shelf, const char *name, const void *bytes, size_t size, Error *error);
/* Like shelf_create, for a blob that will not be kept: not even a crash leaves it behind. */
bool shelf_scratch(const Shelf *shelf, size_t size, Blob *blob, Error *error);
void blob_close(Blob *blob);

typedef struct {
    Hash key;
    char label[CACHE_LABEL];
    size_t files, bytes;
} ShelfUsage;

/* The caller frees *shelves. A missing folder is an empty cache. */
bool cache_list(const char *folder, ShelfUsage **shelves, size_t *count, Error *error);

/* Removes the cache's own files and nothing else. */
bool cache_clear(const char *folder, size_t *bytes, Error *error);
