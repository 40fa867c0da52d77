/* From text to words. Each step rewrites or cuts a piece and hands the results to the next step:
 * added tokens, the normalizer, added tokens again, then the pre-tokenizer. */
#pragma once

#include "token/added.h"

typedef struct PipelineStep PipelineStep;

/* Starts zeroed. */
typedef struct {
    AddedSet raw_tokens, normalized_tokens;
    Normalizer normalizer;
    PipelineStep *steps;
    size_t count, capacity;
    bool byte_level; /* whether the last step is ByteLevel */
} Pipeline;

/* Receives what leaves the pipeline, in the text's order. */
typedef struct {
    bool (*word)(void *context, const char *text, size_t length, Error *error);
    bool (*token)(void *context, int32_t id, Error *error);
    void *context;
} PipelineSink;

/* `root` is all of tokenizer.json. Its added tokens are entered in the vocabulary. */
bool pipeline_init(Pipeline *pipeline, const json_t *root, Vocabulary *vocabulary, Error *error);
void pipeline_done(Pipeline *pipeline);

/* Refuses text that is not UTF-8. Safe from several threads at once. */
bool pipeline_run(const Pipeline *pipeline, const char *text, size_t length,
                  const PipelineSink *sink, Error *error);
