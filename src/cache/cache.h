/* Results that can be computed again, on disk under a content key. Each entry carries a checksum,
 * so one that is damaged or half written is simply missing. Programs may share a folder.
 *
 * To stay within its limit, the cache evicts whole sets, the least recently used first. A set
 * that a running program has claimed is never evicted, even if the cache is then too large. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/precondition.h"
#include "base/progress.h"

enum { CACHE_LABEL = 192 };

#define CACHE_DEFAULT_LIMIT 50000000000U

/* A program's use of its one cache folder lies between these two; its claims end when the last
 * user leaves. */
void cache_enter(size_t limit);
void cache_leave(void);
size_t cache_limit(void);

/* The entries that belong to one key. */
typedef struct {
    Path folder;
    Hash key;
    char label[CACHE_LABEL];   /* for `cache list` */
    Precondition precondition; /* of keeping an entry */
} CacheSet;

/* An entry's name, for returning by value. */
typedef struct {
    char text[64];
} EntryName;

/* A mapped entry or scratch file; zeroed when closed. */
typedef struct {
    void *data; /* aligned to 64 bytes */
    size_t size;
    char *unfinished; /* the path of a file that is not yet an entry */
} Blob;

/* Looking at a set or adding to it claims it too. */
void cache_set_claim(const CacheSet *cache_set);

typedef struct {
    int locks;
} CacheLock;

#define CACHE_NO_LOCK ((CacheLock){-1})

/* Waits until no other program has the turn to fill this set, and reports `waiting` meanwhile.
 * A turn ends with cache_unlock or with its program. */
bool cache_set_lock(const CacheSet *cache_set, CacheLock *lock, const char *waiting,
                    const Progress *progress, Error *error);
void cache_unlock(CacheLock *lock);

/* cache_set_has only looks; cache_set_get maps and verifies, and removes what is damaged. */
bool cache_set_has(const CacheSet *cache_set, const char *name, size_t size);
bool cache_set_get(const CacheSet *cache_set, const char *name, size_t size, Blob *blob);

void cache_set_remove(const CacheSet *cache_set, const char *name);
/* Removes the entries whose names start with `prefix`, but for spared[count]. */
bool cache_set_remove_others(const CacheSet *cache_set, const char *prefix, const EntryName *spared,
                             size_t count, Error *error);

/* The error for an entry that was just written and is missing. Returns false. */
bool cache_set_lost(const CacheSet *cache_set, Error *error);

/* A zeroed, writable blob whose disk space is reserved. It vanishes when closed, unless
 * cache_set_keep has made it an entry. */
bool cache_set_create(const CacheSet *cache_set, size_t size, Blob *blob, Error *error);
bool cache_set_keep(const CacheSet *cache_set, const char *name, Blob *blob, Error *error);
bool cache_set_put(const CacheSet *cache_set, const char *name, const void *bytes, size_t size,
                   Error *error);
/* Like cache_set_create, for a blob that will not be kept: not even a crash leaves it behind. */
bool cache_set_scratch(const CacheSet *cache_set, size_t size, Blob *blob, Error *error);
void blob_close(Blob *blob);

typedef struct {
    Hash key;
    char label[CACHE_LABEL];
    size_t files, bytes;
    double used; /* when it was last read or written, in seconds since 1970 */
} CacheSetUsage;

/* The caller frees *sets. A missing folder is an empty cache. */
bool cache_list(const char *folder, CacheSetUsage **cache_sets, size_t *count, Error *error);

/* In bytes. A job can add `free` + `evictable`, whatever the limit: a full disk evicts too. */
typedef struct {
    size_t limit, used;
    size_t evictable; /* the part of `used` that no running program has claimed */
    size_t free;      /* on the folder's disk */
} CacheRoom;

/* The folder need not exist. */
bool cache_room(const char *folder, CacheRoom *room, Error *error);

/* Removes the cache's own files and nothing else. */
bool cache_clear(const char *folder, size_t *bytes, Error *error);
