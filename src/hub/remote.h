/* Requests to the Hub's resolve URLs. HF_ENDPOINT names the server and HF_TOKEN the user. */
#pragma once

#include <stdint.h>

#include "base/progress.h"
#include "hub/repo.h"

typedef struct Remote Remote;

typedef struct {
    const char *name; /* borrowed */
    bool exists;      /* the rest is set only if so */
    char commit[64];  /* as the server gave it, unchecked */
    char etag[160];   /* safe as a file name */
    int64_t size;
} RemoteFile;

/* Starts libcurl, but makes no request. `id` and `progress` must outlive it. */
Remote *remote_open(const RepoId *id, const Progress *progress, Error *error);
void remote_free(Remote *remote);

/* Asks about a file. One that the model lacks is no failure. */
bool remote_describe(Remote *remote, const char *revision, const char *name, RemoteFile *file,
                     Error *error);

/* Completes `partial`, which holds the file's first bytes or is missing, and flushes it to disk.
 * On success it has the file's size; on failure it keeps what a later call can go on from. */
bool remote_download(Remote *remote, const char *commit, const RemoteFile *file,
                     const char *partial, Error *error);
