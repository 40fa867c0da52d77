#include "calibrate/stream.h"

#include <math.h>

#include "base/memory.h"
#include "base/text.h"
#include "forward/embed.h"

static EntryName hidden_name(size_t stage) {
    EntryName name;
    text_format(name.text, sizeof name.text, "hidden-%zu", stage);
    return name;
}

size_t stream_hidden_size(const Stream *stream) {
    return windows_tokens(stream->windows) * state_layout(&stream->model->architecture).width *
           sizeof(float);
}

bool stream_has(const Stream *stream, size_t stage) {
    return cache_set_has(&stream->cache_set, hidden_name(stage).text, stream_hidden_size(stream));
}

void stream_forget(const Stream *stream, size_t stage) {
    cache_set_remove(&stream->cache_set, hidden_name(stage).text);
}

bool stream_is_bulky(const Stream *stream) {
    enum { ONE_IN = 200 };
    return stream_hidden_size(stream) * stream->model->stage_count > cache_limit() / ONE_IN;
}

bool stream_is_checkpoint(const Stream *stream, size_t stage) {
    return stream->stride < 2 || stage % stream->stride == 0 || stage == stream->model->stage_count;
}

size_t stream_best_stride(const Model *model) {
    return (size_t)ceil(sqrt((double)model->stage_count));
}

/* A checkpoint, or between the last one and `goal`, or the next after it. */
static bool is_kept(const Stream *stream, size_t stage, size_t goal) {
    return stream_is_checkpoint(stream, stage) || stage == goal + 1 ||
           (stage <= goal && stage / stream->stride == goal / stream->stride);
}

static void thin_around(const Stream *stream, size_t goal) {
    for (size_t stage = 0; stage < stream->model->stage_count; stage++)
        if (!is_kept(stream, stage, goal))
            stream_forget(stream, stage);
}

void stream_thin(const Stream *stream) {
    for (size_t stage = 0; stage < stream->model->stage_count; stage++)
        if (!stream_is_checkpoint(stream, stage))
            stream_forget(stream, stage);
}

bool stream_run(const Stream *stream, Stage *stage, const float *in, size_t last, float *out,
                const Observer *observer, const Progress *progress, Error *error) {
    size_t count = stream->windows->count, length = stream->windows->length;
    size_t index = stage_index(stage), batch = stage_batch(length);
    const Program *program = &stream->model->stages[index];
    for (size_t window = 0; window < count; window += batch) {
        size_t first = window * length;
        double done = (double)index + (double)window / (double)count;
        if (!progress_step(progress, stream->activity, done, stream->model->stage_count, error) ||
            !stage_forward(stage, in + first * program->input_width,
                           size_min(batch, count - window), last, progress, error))
            return false;
        if (observer && !observer->batch(observer->context, stage, first, progress, error))
            return false;
        if (out)
            stage_copy_value(stage, last, out + first * program_width(program, last));
    }
    return true;
}

static void move_to(Cursor *cursor, size_t stage, Blob hidden) {
    blob_close(&cursor->hidden);
    cursor->stage = stage;
    cursor->hidden = hidden;
}

static bool move_to_cached(Cursor *cursor, size_t stage) {
    const Stream *stream = cursor->stream;
    Blob hidden;
    if (!cache_set_get(&stream->cache_set, hidden_name(stage).text, stream_hidden_size(stream),
                       &hidden))
        return false;
    move_to(cursor, stage, hidden);
    return true;
}

/* Takes `hidden`, newly filled unless `filled` is false. */
static bool move_to_new(Cursor *cursor, size_t stage, Blob hidden, bool filled, Error *error) {
    const Stream *stream = cursor->stream;
    bool keeps = !stream->transient && is_kept(stream, stage, cursor->goal);
    if (filled &&
        (!keeps || cache_set_keep(&stream->cache_set, hidden_name(stage).text, &hidden, error))) {
        move_to(cursor, stage, hidden);
        return true;
    }
    blob_close(&hidden);
    return false;
}

static bool move_to_start(Cursor *cursor, Error *error) {
    const Stream *stream = cursor->stream;
    const Windows *windows = stream->windows;
    Blob hidden;
    if (!cache_set_create(&stream->cache_set, stream_hidden_size(stream), &hidden, error))
        return false;
    bool ok = embed(stream->model, windows->ids, windows_tokens(windows), windows->length,
                    hidden.data, error);
    return move_to_new(cursor, 0, hidden, ok, error);
}

bool cursor_advance(Cursor *cursor, Stage *stage, const Observer *observer,
                    const Progress *progress, Error *error) {
    const Stream *stream = cursor->stream;
    Blob next;
    if (!cache_set_create(&stream->cache_set, stream_hidden_size(stream), &next, error))
        return false;
    bool ok =
        stream_run(stream, stage, cursor->hidden.data, stream->model->stages[cursor->stage].count,
                   next.data, observer, progress, error);
    return move_to_new(cursor, cursor->stage + 1, next, ok, error);
}

static bool advance_plainly(void *context, Cursor *cursor, const Progress *progress, Error *error) {
    (void)context;
    const Stream *stream = cursor->stream;
    Stage *stage =
        stage_new(stream->model, cursor->stage, stream->windows->length, stream->precision, error);
    bool ok = stage && cursor_advance(cursor, stage, NULL, progress, error);
    stage_free(stage);
    return ok;
}

bool cursor_seek(Cursor *cursor, size_t stage, const Progress *progress, Error *error) {
    const Stream *stream = cursor->stream;
    cursor->goal = stage;
    for (size_t nearest = stage;; nearest--) {
        if ((cursor->hidden.data && cursor->stage == nearest) || move_to_cached(cursor, nearest))
            break;
        if (nearest > 0)
            continue;
        if (!move_to_start(cursor, error))
            return false;
        break;
    }
    thin_around(stream, stage);
    while (cursor->stage < stage)
        if (!(stream->advance ? stream->advance : advance_plainly)(stream->context, cursor,
                                                                   progress, error))
            return false;
    return true;
}

static bool observe(const Stream *stream, size_t index, size_t last, bool advances, float *out,
                    const Observer *observer, const Progress *progress, Error *error) {
    Cursor cursor = {.stream = stream};
    bool ok = cursor_seek(&cursor, index, progress, error);
    Stage *stage =
        ok ? stage_new(stream->model, index, stream->windows->length, stream->precision, error)
           : NULL;
    if (!stage)
        ok = false;
    else if (advances)
        ok = cursor_advance(&cursor, stage, observer, progress, error);
    else
        ok = stream_run(stream, stage, cursor.hidden.data, last, out, observer, progress, error);
    stage_free(stage);
    cursor_close(&cursor);
    return ok;
}

bool stream_observe(const Stream *stream, size_t index, size_t last, float *out,
                    const Observer *observer, const Progress *progress, Error *error) {
    return observe(stream, index, last, false, out, observer, progress, error);
}

bool stream_observe_onward(const Stream *stream, size_t index, size_t last,
                           const Observer *observer, const Progress *progress, Error *error) {
    bool advances = !stream->advance && !stream_has(stream, index + 1);
    return observe(stream, index, last, advances, NULL, observer, progress, error);
}

void cursor_close(Cursor *cursor) {
    blob_close(&cursor->hidden);
}
