/* Files mapped for reading, and files that appear whole or not at all. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "base/error.h"
#include "base/path.h"

typedef struct {
    const unsigned char *bytes; /* NULL for an empty file */
    size_t size;
} MappedFile;

bool file_map(MappedFile *file, const char *path, Error *error);
void file_unmap(MappedFile *file);

/* All of a file or pipe ("-" is standard input), NUL-terminated; refused beyond `limit` bytes.
 * The caller frees it. */
char *file_read(const char *path, size_t limit, size_t *size, Error *error);

/* Written under a temporary name beside `path`, and renamed by atomic_commit. */
typedef struct {
    FILE *stream;
    Path path, temporary;
} AtomicFile;

bool atomic_begin(AtomicFile *file, const char *path, Error *error);
/* Both end the file's use. atomic_commit reports any earlier failed write on the stream. */
bool atomic_commit(AtomicFile *file, Error *error);
void atomic_abandon(AtomicFile *file);

/* The three steps at once. */
bool file_write(const char *path, const void *bytes, size_t size, Error *error);
