#include "token/pipeline.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "token/setting.h"

/* What \s means to Oniguruma, which the tokenizers library uses. PCRE2's \s adds U+180E. */
#define SPACE "\\t-\\r\\x{85}\\p{Z}"

/* The split that ByteLevel implies. Only single characters repeat, so a match of any length takes
 * a fixed amount of the JIT's stack. */
static const char BYTE_LEVEL_PATTERN[] =
    "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^" SPACE "\\p{L}\\p{N}]+"
    "|[" SPACE "]+(?![^" SPACE "])|[" SPACE "]+";

typedef struct {
    const PipelineStep *end;
    const PipelineSink *sink;
    pcre2_match_data *match; /* shared: a step reads it before it calls the next */
    Error *error;
} Run;

struct PipelineStep {
    /* `text` is valid UTF-8 and not empty. */
    bool (*apply)(const PipelineStep *step, const Run *run, const char *text, size_t length);
    const AddedSet *added;
    pcre2_code *pattern;
};

static bool pass_on(const PipelineStep *step, const Run *run, const char *text, size_t length) {
    if (length == 0)
        return true;
    const PipelineStep *next = step + 1;
    if (next == run->end)
        return run->sink->word(run->sink->context, text, length, run->error);
    return next->apply(next, run, text, length);
}

static bool cut_added_tokens(const PipelineStep *step, const Run *run, const char *text,
                             size_t length) {
    const AddedToken *token;
    size_t offset;
    while ((token = added_find(step->added, text, length, &offset))) {
        if (!pass_on(step, run, text, offset) ||
            !run->sink->token(run->sink->context, token->id, run->error))
            return false;
        text += offset + token->length;
        length -= offset + token->length;
    }
    return pass_on(step, run, text, length);
}

static bool pattern_failed(int code, Error *error) {
    PCRE2_UCHAR cause[128];
    pcre2_get_error_message(code, cause, sizeof cause);
    return error_set(error, "the pre-tokenizer's pattern failed: %s", (char *)cause);
}

/* Each match is a piece, and so is each stretch between matches. */
static bool isolate_matches(const PipelineStep *step, const Run *run, const char *text,
                            size_t length) {
    size_t done = 0;
    while (done < length) {
        /* PCRE2's own UTF check would read the rest of the text again for every match. */
        int code = pcre2_match(step->pattern, (PCRE2_SPTR)text, length, done,
                               PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, run->match, NULL);
        if (code == PCRE2_ERROR_NOMATCH)
            break;
        if (code < 0)
            return pattern_failed(code, run->error);
        const PCRE2_SIZE *span = pcre2_get_ovector_pointer(run->match);
        size_t start = span[0], end = span[1];
        if (!pass_on(step, run, text + done, start - done) ||
            !pass_on(step, run, text + start, end - start))
            return false;
        done = end;
    }
    return pass_on(step, run, text + done, length - done);
}

static bool prefix_space(const PipelineStep *step, const Run *run, const char *text,
                         size_t length) {
    if (text[0] == ' ')
        return pass_on(step, run, text, length);
    char *spaced = memory_new(length + 1, 1, run->error);
    if (!spaced)
        return false;
    spaced[0] = ' ';
    memcpy(spaced + 1, text, length);
    bool ok = pass_on(step, run, spaced, length + 1);
    free(spaced);
    return ok;
}

static bool add_step(Pipeline *pipeline, PipelineStep step, Error *error) {
    enum { STEP_LIMIT = 64 }; /* steps call one another, so this bounds the stack */
    if (pipeline->count == STEP_LIMIT)
        return error_set(error, "more than %d steps are not supported", STEP_LIMIT);
    if (!memory_reserve(&pipeline->steps, &pipeline->capacity, pipeline->count + 1, sizeof step,
                        error))
        return false;
    pipeline->steps[pipeline->count++] = step;
    return true;
}

static bool add_cut(Pipeline *pipeline, const AddedSet *added, Error *error) {
    return add_step(pipeline, (PipelineStep){.apply = cut_added_tokens, .added = added}, error);
}

static bool add_split(Pipeline *pipeline, const char *source, Error *error) {
    if (!add_step(pipeline, (PipelineStep){.apply = isolate_matches}, error))
        return false;
    int code;
    PCRE2_SIZE offset;
    pcre2_code *pattern = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED,
                                        PCRE2_UTF | PCRE2_UCP, &code, &offset, NULL);
    if (!pattern)
        return pattern_failed(code, error);
    pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE); /* without a JIT, matching is only slower */
    pipeline->steps[pipeline->count - 1].pattern = pattern;
    return true;
}

static bool read_normalizer(const json_t *spec, Error *error) {
    if (!setting_has_type(spec, "Sequence"))
        return setting_is_absent(spec) || setting_refuse_type(spec, "normalizer", error);
    const json_t *parts = json_object_get(spec, "normalizers");
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (!read_normalizer(json_array_get(parts, i), error))
            return false;
    return true;
}

/* ByteLevel also respells each byte. The vocabulary does that here, so it must come last. */
static bool read_pre_tokenizer(Pipeline *pipeline, const json_t *spec, bool *byte_level,
                               Error *error) {
    if (setting_is_absent(spec))
        return true;
    if (setting_has_type(spec, "Sequence")) {
        const json_t *parts = json_object_get(spec, "pretokenizers");
        for (size_t i = 0; i < json_array_size(parts); i++)
            if (!read_pre_tokenizer(pipeline, json_array_get(parts, i), byte_level, error))
                return false;
        return true;
    }
    if (*byte_level)
        return setting_refuse_type(spec, "step after ByteLevel", error);
    if (setting_has_type(spec, "Digits")) {
        bool singly = json_is_true(json_object_get(spec, "individual_digits"));
        return add_split(pipeline, singly ? "\\p{N}" : "\\p{N}+", error);
    }
    if (!setting_has_type(spec, "ByteLevel"))
        return setting_refuse_type(spec, "pre-tokenizer", error);
    *byte_level = true;
    if (json_is_true(json_object_get(spec, "add_prefix_space")) &&
        !add_step(pipeline, (PipelineStep){.apply = prefix_space}, error))
        return false;
    return json_is_false(json_object_get(spec, "use_regex")) ||
           add_split(pipeline, BYTE_LEVEL_PATTERN, error);
}

bool pipeline_init(Pipeline *pipeline, const json_t *root, Vocabulary *vocabulary, Error *error) {
    bool byte_level = false;
    return added_read(&pipeline->raw_tokens, &pipeline->normalized_tokens,
                      json_object_get(root, "added_tokens"), vocabulary, error) &&
           add_cut(pipeline, &pipeline->raw_tokens, error) &&
           read_normalizer(json_object_get(root, "normalizer"), error) &&
           add_cut(pipeline, &pipeline->normalized_tokens, error) &&
           read_pre_tokenizer(pipeline, json_object_get(root, "pre_tokenizer"), &byte_level,
                              error) &&
           (byte_level ||
            error_set(error, "BPE without the pre-tokenizer ByteLevel is not supported"));
}

void pipeline_done(Pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->count; i++)
        pcre2_code_free(pipeline->steps[i].pattern);
    free(pipeline->steps);
    added_done(&pipeline->raw_tokens);
    added_done(&pipeline->normalized_tokens);
}

static bool check_utf8(const char *text, size_t length, Error *error) {
    for (size_t at = 0; at < length;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t size =
            utf8proc_iterate((const utf8proc_uint8_t *)text + at, length - at, &character);
        if (size < 0)
            return error_set(error, "the text is not UTF-8 at byte %zu", at);
        at += size;
    }
    return true;
}

bool pipeline_run(const Pipeline *pipeline, const char *text, size_t length,
                  const PipelineSink *sink, Error *error) {
    if (length == 0)
        return true;
    if (!check_utf8(text, length, error))
        return false;
    Run run = {pipeline->steps + pipeline->count, sink, pcre2_match_data_create(1, NULL), error};
    if (!run.match)
        return error_set(error, "out of memory");
    bool ok = pipeline->steps->apply(pipeline->steps, &run, text, length);
    pcre2_match_data_free(run.match);
    return ok;
}
