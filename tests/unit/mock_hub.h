/* A Hub on loopback that serves the model org/model from a thread. As on the real one, weights
 * redirect to a second host that refuses HEAD, and small files to another path. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

#define MOCK_COMMIT "0123456789abcdef0123456789abcdef01234567"

typedef struct {
    const char *name, *content;
} MockFile;

typedef enum {
    MOCK_HONEST,
    MOCK_BREAKS_OFF,
    MOCK_ENDS_EARLY, /* sends half, and says that it is all */
    MOCK_SENDS_MORE,
    MOCK_IGNORES_RANGE,
    MOCK_WRONG_RANGE,
    MOCK_FAILS,
} MockFault;

typedef struct {
    /* Set between requests. */
    MockFile files[8];
    MockFault fault;           /* in sending weights */
    const char *token;         /* gates the model */
    const char *commit, *etag; /* in place of the true ones */
    /* What it saw. */
    atomic_int requests, unpinned_requests, tokens_at_storage;
    atomic_size_t weight_bytes;
    /* The Hub, its storage host, and a port that refuses connections. */
    int sockets[3];
    char urls[3][40];
    pthread_t thread;
} MockHub;

enum { MOCK_HUB, MOCK_STORAGE, MOCK_CLOSED };

/* `hub` starts zeroed. A file's ETag is "etag-NAME". */
void mock_hub_start(MockHub *hub);
void mock_hub_stop(MockHub *hub);
