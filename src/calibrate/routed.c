#include "calibrate/routed.h"

#include <string.h>

#include "base/text.h"

static EntryName name_of(size_t stage, RoutedKind kind, size_t seed) {
    static const char *const kinds[ROUTED_KINDS] = {"weights", "input", "gradient"};
    EntryName name;
    text_format(name.text, sizeof name.text, "routed-%s-%zu-%zu", kinds[kind],
                kind == ROUTED_GRADIENT ? seed : 0, stage);
    return name;
}

static size_t width_of(const Stream *stream, RoutedKind kind) {
    const Architecture *a = &stream->model->architecture;
    return kind == ROUTED_WEIGHTS ? a->experts.count : a->width;
}

size_t routed_size(const Stream *stream, RoutedKind kind) {
    return windows_tokens(stream->windows) * width_of(stream, kind) * sizeof(float);
}

bool routed_has(const Stream *stream, size_t stage, RoutedKind kind, size_t seed) {
    return cache_set_has(&stream->cache_set, name_of(stage, kind, seed).text,
                         routed_size(stream, kind));
}

bool recorder_begin(RoutedRecorder *recorder, const Stream *stream, size_t stage, RoutedKind last,
                    size_t seed, Error *error) {
    *recorder = (RoutedRecorder){stream, stage, .seed = seed};
    for (RoutedKind kind = 0; model_experts_step(stream->model, stage) && kind <= last; kind++)
        if (!routed_has(stream, stage, kind, seed) &&
            !cache_set_create(&stream->cache_set, routed_size(stream, kind), &recorder->blobs[kind],
                              error))
            return false;
    return true;
}

bool recorder_batch(void *recorder, Stage *stage, size_t first_token, const Progress *progress,
                    Error *error) {
    const RoutedRecorder *r = recorder;
    const Program *program = &r->stream->model->stages[r->stage];
    for (RoutedKind kind = 0; kind < ROUTED_KINDS; kind++) {
        if (!r->blobs[kind].data)
            continue;
        float *out = (float *)r->blobs[kind].data + first_token * width_of(r->stream, kind);
        if (kind == ROUTED_GRADIENT)
            stage_copy_gradient(stage, program->experts_step + 1, out);
        else
            stage_copy_value(
                stage, program->steps[program->experts_step].inputs[kind == ROUTED_WEIGHTS], out);
    }
    return progress_poll(progress, error);
}

bool recorder_end(RoutedRecorder *recorder, bool ok, Error *error) {
    for (RoutedKind kind = 0; kind < ROUTED_KINDS; kind++) {
        Blob *blob = &recorder->blobs[kind];
        if (ok && blob->data)
            ok = cache_set_keep(&recorder->stream->cache_set,
                                name_of(recorder->stage, kind, recorder->seed).text, blob, error);
        blob_close(blob);
    }
    return ok;
}

static bool record(const Stream *stream, size_t stage, RoutedKind last, const Progress *progress,
                   Error *error) {
    RoutedRecorder recorder;
    bool ok = recorder_begin(&recorder, stream, stage, last, 0, error) &&
              stream_observe_onward(stream, stage, stream->model->stages[stage].experts_step,
                                    &(Observer){recorder_batch, &recorder}, progress, error);
    return recorder_end(&recorder, ok, error);
}

bool routed_get(const Stream *stream, size_t stage, RoutedKind kind, size_t seed, Blob *blob,
                const Progress *progress, Error *error) {
    EntryName name = name_of(stage, kind, seed);
    size_t size = routed_size(stream, kind);
    if (cache_set_get(&stream->cache_set, name.text, size, blob))
        return true;
    if (kind != ROUTED_GRADIENT && !record(stream, stage, kind, progress, error))
        return false;
    return cache_set_get(&stream->cache_set, name.text, size, blob) ||
           cache_set_lost(&stream->cache_set, error);
}

bool routed_counts(const Stream *stream, size_t stage, size_t *counts, const Progress *progress,
                   Error *error) {
    size_t experts = stream->model->architecture.experts.count;
    Blob weights;
    if (!routed_get(stream, stage, ROUTED_WEIGHTS, 0, &weights, progress, error))
        return false;
    memset(counts, 0, experts * sizeof *counts);
    for (size_t i = 0; i < weights.size / sizeof(float); i++)
        counts[i % experts] += ((const float *)weights.data)[i] != 0;
    blob_close(&weights);
    return true;
}
