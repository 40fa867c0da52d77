#include "eval/quantizer.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "build_config.h"

static bool advance_changed(Cursor *cursor, const StageChanges *changes, const Progress *progress,
                            Error *error) {
    const Stream *stream = cursor->stream;
    Stage *stage = stage_changes_open(changes, stream->model, stream->windows->length, error);
    bool ok = stage && cursor_advance(cursor, stage, NULL, progress, error);
    stage_free(stage);
    return ok;
}

static bool advance(void *context, Cursor *cursor, const Progress *progress, Error *error) {
    Quantizer *quantizer = context;
    StageChanges changes;
    bool ok = stage_changes_make(&changes, &quantizer->own, quantizer->schemes, cursor->stage, 0,
                                 progress, error) &&
              advance_changed(cursor, &changes, progress, error);
    stage_changes_free(&changes);
    return ok;
}

static void begin_sequence(Quantizer *quantizer) {
    Stream *stream = &quantizer->own.stream;
    const CacheSet *plain = &quantizer->plain->stream.cache_set;
    *stream = quantizer->plain->stream;
    quantizer->own.seed = quantizer->plain->seed;
    quantizer->own.economy = quantizer->plain->economy;
    quantizer->own.unquantized = &quantizer->plain->stream;
    stream->advance = advance;
    stream->context = quantizer;
    stream->activity = "calibrating in sequence";
    Hash key = hash_extend_text(plain->key, "%s %s %zu", PTQLENS_VERSION, ptq_kernel_name(),
                                quantizer->plain->seed);
    for (size_t i = 0; i < stream->model->layer_count; i++) {
        char text[PTQ_SCHEME_TEXT];
        if (stream->model->layers[i].role == ROLE_BLOCK)
            key = hash_extend_text(key, "%s", ptq_scheme_format(&quantizer->schemes[i], text));
    }
    stream->cache_set.key = key;
    text_format(stream->cache_set.label, sizeof stream->cache_set.label, "%s, in sequence",
                plain->label);
    quantizer->blocks = &quantizer->own;
}

Quantizer *quantizer_new(Calibration *plain, const PtqScheme *schemes, bool sequential,
                         Error *error) {
    size_t count = plain->stream.model->layer_count;
    Quantizer *quantizer = memory_new(1, sizeof *quantizer + count * sizeof *schemes, error);
    if (!quantizer)
        return NULL;
    quantizer->plain = quantizer->blocks = plain;
    quantizer->schemes = memcpy(quantizer + 1, schemes, count * sizeof *schemes);
    if (sequential && model_can_run(plain->stream.model))
        begin_sequence(quantizer);
    return quantizer;
}

void quantizer_free(Quantizer *quantizer) {
    if (quantizer)
        calibration_close(&quantizer->own);
    free(quantizer);
}

static bool later_stages_need_calibration(const Quantizer *quantizer, size_t stage) {
    const Model *model = quantizer->plain->stream.model;
    for (size_t i = 0; i < model->layer_count; i++)
        if (!layer_is_table(&model->layers[i]) && model->layers[i].stage > stage &&
            ptq_scheme_needs_inputs(&quantizer->schemes[i]))
            return true;
    return false;
}

bool quantizer_change_stage(Quantizer *quantizer, size_t stage, unsigned want,
                            StageChanges *changes, const Progress *progress, Error *error) {
    const Stream *stream = &quantizer->blocks->stream;
    if (!stage_changes_make(changes, quantizer->blocks, quantizer->schemes, stage, want, progress,
                            error))
        return false;
    if (!stream->advance || !later_stages_need_calibration(quantizer, stage) ||
        stream_has(stream, stage + 1))
        return true;
    Cursor cursor = {.stream = stream};
    bool ok = cursor_seek(&cursor, stage, progress, error) &&
              advance_changed(&cursor, changes, progress, error);
    cursor_close(&cursor);
    return ok;
}
