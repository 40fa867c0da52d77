/* Windows of text on their way through a model, a stage at a time. The hidden states between
 * stages live in the cache, so later work starts at the stage where it differs. */
#pragma once

#include "cache/cache.h"
#include "calibrate/windows.h"
#include "forward/stage.h"

typedef struct Cursor Cursor;

typedef struct {
    const Model *model;
    const Windows *windows; /* none for a layer file */
    CacheSet cache_set;
    Precision precision;  /* of its matmuls; part of the cache's key */
    const char *activity; /* for progress: "calibrating" */
    bool transient;       /* the hidden states are too large to be worth keeping */
    /* If above 1, the cache keeps only checkpoints, that many stages apart, and the states between
     * the last one and the stage at hand. A backward pass then runs most stages once more. */
    size_t stride;
    bool is_used_once; /* a backward pass removes each state that it has gone by */
    /* Optional: takes a cursor past its stage, where that is not the model's own. */
    bool (*advance)(void *context, Cursor *cursor, const Progress *progress, Error *error);
    void *context;
} Stream;

/* Of one stage's input: a state of floats for each token. */
size_t stream_hidden_size(const Stream *stream);
bool stream_has(const Stream *stream, size_t stage);
void stream_forget(const Stream *stream, size_t stage);

/* Whether all its states take a noticeable part of the cache. */
bool stream_is_bulky(const Stream *stream);
bool stream_is_checkpoint(const Stream *stream, size_t stage);
/* The stride that keeps the fewest states at a time. */
size_t stream_best_stride(const Model *model);
/* Removes all states but the checkpoints. */
void stream_thin(const Stream *stream);

/* The input of one stage; at `stage_count`, the input of the head. Starts as {stream}. */
struct Cursor {
    const Stream *stream;
    size_t stage;
    Blob hidden;
    size_t goal; /* of the last seek */
};

/* Moves to `stage` from the nearest state that is cached or in hand. */
bool cursor_seek(Cursor *cursor, size_t stage, const Progress *progress, Error *error);
void cursor_close(Cursor *cursor);

/* Sees each batch after it has run. */
typedef struct {
    bool (*batch)(void *context, Stage *stage, size_t first_token, const Progress *progress,
                  Error *error);
    void *context;
} Observer;

/* Runs `stage`, the cursor's own, and moves past it. `observer` may be NULL. */
bool cursor_advance(Cursor *cursor, Stage *stage, const Observer *observer,
                    const Progress *progress, Error *error);

/* Runs every window of `in` up to value `last`, and copies that value to `out`, which may be `in`
 * or NULL. */
bool stream_run(const Stream *stream, Stage *stage, const float *in, size_t last, float *out,
                const Observer *observer, const Progress *progress, Error *error);

/* The same for the model's own stage `index`, from its input. */
bool stream_observe(const Stream *stream, size_t index, size_t last, float *out,
                    const Observer *observer, const Progress *progress, Error *error);

/* For work that goes on to the next stage: runs the whole stage if that gives the cache a state
 * that it lacks. */
bool stream_observe_onward(const Stream *stream, size_t index, size_t last,
                           const Observer *observer, const Progress *progress, Error *error);
