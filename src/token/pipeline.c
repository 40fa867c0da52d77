#include "token/pipeline.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "token/pattern.h"
#include "token/setting.h"

/* The split that ByteLevel implies. Only single characters repeat, so a match of any length takes
 * a fixed amount of the JIT's stack. */
static const char BYTE_LEVEL_PATTERN[] =
    "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

enum { MATCH_STEPS = 10000000 }; /* PCRE2's usual limit */

/* What a split does with its matches. */
typedef enum { ISOLATED, REMOVED, MERGED_WITH_PREVIOUS, MERGED_WITH_NEXT, CONTIGUOUS } Behavior;
static const char *const BEHAVIORS[] = {"Isolated", "Removed", "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous"};

/* Which pieces get a space before them, where they have none. */
typedef enum { PREPEND_ALWAYS, PREPEND_FIRST, PREPEND_NEVER } Prepending;
static const char *const PREPENDINGS[] = {"always", "first", "never"};

typedef struct {
    const PipelineStep *end;
    const PipelineSink *sink;
    pcre2_match_data *match; /* shared: a step reads it before it calls the next */
    pcre2_match_context *limits;
    Error *error;
} Run;

typedef struct {
    const char *text; /* valid UTF-8 */
    size_t length;
    bool is_first; /* it starts the whole text */
} Piece;

struct PipelineStep {
    /* The piece is not empty. */
    bool (*apply)(const PipelineStep *step, const Run *run, Piece piece);
    const AddedSet *added;
    const Normalizer *normalizer;
    pcre2_code *pattern;
    Behavior behavior;
    bool inverted;
    const char *space; /* how a space is spelled from here on */
    Prepending prepending;
};

/* Hands bytes [start, end) of the piece to the next step. */
static bool pass_on(const PipelineStep *step, const Run *run, Piece piece, size_t start,
                    size_t end) {
    if (start == end)
        return true;
    Piece part = {piece.text + start, end - start, piece.is_first && start == 0};
    const PipelineStep *next = step + 1;
    if (next == run->end)
        return run->sink->word(run->sink->context, part.text, part.length, run->error);
    return next->apply(next, run, part);
}

/* Passes on a new text in the piece's stead, and frees it. */
static bool pass_rewritten(const PipelineStep *step, const Run *run, Piece piece, char *text) {
    piece.text = text;
    bool ok = text && pass_on(step, run, piece, 0, piece.length);
    free(text);
    return ok;
}

static bool cut_added_tokens(const PipelineStep *step, const Run *run, Piece piece) {
    AddedMatch match = {0};
    size_t done = 0;
    for (; added_next(step->added, piece.text, piece.length, &match); done = match.end)
        if (!pass_on(step, run, piece, done, match.start) ||
            !run->sink->token(run->sink->context, match.token->id, run->error))
            return false;
    return pass_on(step, run, piece, done, piece.length);
}

static bool normalize(const PipelineStep *step, const Run *run, Piece piece) {
    char *text = normalizer_apply(step->normalizer, piece.text, &piece.length, run->error);
    return pass_rewritten(step, run, piece, text);
}

static bool mark_spaces(const PipelineStep *step, const Run *run, Piece piece) {
    size_t size = strlen(step->space);
    bool spaced = piece.text[0] == ' ' ||
                  (size <= piece.length && memcmp(piece.text, step->space, size) == 0);
    bool wanted =
        step->prepending == PREPEND_ALWAYS || (step->prepending == PREPEND_FIRST && piece.is_first);
    char *text = normalizer_rewrite(piece.text, &piece.length, wanted && !spaced ? step->space : "",
                                    " ", step->space, run->error);
    return pass_rewritten(step, run, piece, text);
}

/* What a split has seen and not yet passed on; it ends with a match or with a gap. */
typedef struct {
    size_t start, end;
    bool is_match;
} Stretch;

static bool end_stretch(const PipelineStep *step, const Run *run, Piece piece, Stretch *held) {
    size_t start = held->start;
    held->start = held->end;
    return (step->behavior == REMOVED && held->is_match) ||
           pass_on(step, run, piece, start, held->end);
}

/* Takes in the match or gap that runs up to `end`. */
static bool extend_stretch(const PipelineStep *step, const Run *run, Piece piece, Stretch *held,
                           size_t end, bool is_match) {
    if (end == held->end)
        return true;
    is_match = is_match != step->inverted;
    bool joins = is_match == held->is_match
                     ? step->behavior == CONTIGUOUS
                     : step->behavior == (is_match ? MERGED_WITH_PREVIOUS : MERGED_WITH_NEXT);
    if (!joins && !end_stretch(step, run, piece, held))
        return false;
    held->end = end;
    held->is_match = is_match;
    return true;
}

static bool split(const PipelineStep *step, const Run *run, Piece piece) {
    Stretch held = {0};
    while (held.end < piece.length) {
        /* PCRE2's own UTF check would read the rest of the text again for every match. */
        int code = pcre2_match(step->pattern, (PCRE2_SPTR)piece.text, piece.length, held.end,
                               PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, run->match, run->limits);
        if (code == PCRE2_ERROR_NOMATCH)
            break;
        if (code < 0)
            return pattern_failed(code, run->error);
        const PCRE2_SIZE *span = pcre2_get_ovector_pointer(run->match);
        size_t start = span[0], end = span[1];
        if (!extend_stretch(step, run, piece, &held, start, false) ||
            !extend_stretch(step, run, piece, &held, end, true))
            return false;
    }
    return extend_stretch(step, run, piece, &held, piece.length, false) &&
           end_stretch(step, run, piece, &held);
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

static bool add_split(Pipeline *pipeline, const char *source, bool is_literal, Behavior behavior,
                      bool inverted, Error *error) {
    PipelineStep step = {.apply = split, .behavior = behavior, .inverted = inverted};
    return add_step(pipeline, step, error) && (pipeline->steps[pipeline->count - 1].pattern =
                                                   pattern_compile(source, is_literal, error));
}

static bool find_name(const char *const *names, size_t count, const char *name, const char *key,
                      size_t *index, Error *error) {
    for (*index = 0; *index < count; ++*index)
        if (strcmp(names[*index], name) == 0)
            return true;
    return error_set(error, "the %s \"%s\" is not supported", key, name);
}

static bool read_split(Pipeline *pipeline, const json_t *spec, Error *error) {
    const json_t *pattern = json_object_get(spec, "pattern");
    const char *literal = json_text_or(pattern, "String", NULL);
    const char *source = json_text_or(pattern, "Regex", literal);
    size_t behavior;
    if (!source)
        return error_set(error, "a Split has no pattern");
    return find_name(BEHAVIORS, COUNT_OF(BEHAVIORS), json_text_or(spec, "behavior", ""),
                     "Split behavior", &behavior, error) &&
           add_split(pipeline, source, source == literal, (Behavior)behavior,
                     json_is_true(json_object_get(spec, "invert")), error);
}

static bool read_metaspace(Pipeline *pipeline, const json_t *spec, Error *error) {
    const char *space = json_text_or(spec, "replacement", "");
    const char *scheme = json_is_false(json_object_get(spec, "add_prefix_space"))
                             ? "never"
                             : json_text_or(spec, "prepend_scheme", "always");
    size_t prepending;
    if (!space[0])
        return error_set(error, "Metaspace has no replacement");
    if (!find_name(PREPENDINGS, COUNT_OF(PREPENDINGS), scheme, "prepend_scheme", &prepending,
                   error))
        return false;
    PipelineStep step = {
        .apply = mark_spaces, .space = space, .prepending = (Prepending)prepending};
    return add_step(pipeline, step, error) &&
           (json_is_false(json_object_get(spec, "split")) ||
            add_split(pipeline, space, true, MERGED_WITH_NEXT, false, error));
}

/* ByteLevel also respells each byte. The vocabulary does that here, so it must come last. */
static bool read_byte_level(Pipeline *pipeline, const json_t *spec, Error *error) {
    pipeline->byte_level = true;
    if (json_is_true(json_object_get(spec, "add_prefix_space")) &&
        !add_step(pipeline, (PipelineStep){.apply = mark_spaces, .space = " "}, error))
        return false;
    return json_is_false(json_object_get(spec, "use_regex")) ||
           add_split(pipeline, BYTE_LEVEL_PATTERN, false, ISOLATED, false, error);
}

static bool read_pre_tokenizer(Pipeline *pipeline, const json_t *spec, Error *error) {
    if (setting_is_absent(spec))
        return true;
    if (setting_has_type(spec, "Sequence")) {
        const json_t *parts = json_object_get(spec, "pretokenizers");
        for (size_t i = 0; i < json_array_size(parts); i++)
            if (!read_pre_tokenizer(pipeline, json_array_get(parts, i), error))
                return false;
        return true;
    }
    if (pipeline->byte_level)
        return setting_refuse_type(spec, "step after ByteLevel", error);
    if (setting_has_type(spec, "Digits")) {
        bool singly = json_is_true(json_object_get(spec, "individual_digits"));
        return add_split(pipeline, "\\p{N}", false, singly ? ISOLATED : CONTIGUOUS, false, error);
    }
    if (setting_has_type(spec, "Split"))
        return read_split(pipeline, spec, error);
    if (setting_has_type(spec, "Metaspace"))
        return read_metaspace(pipeline, spec, error);
    if (setting_has_type(spec, "ByteLevel"))
        return read_byte_level(pipeline, spec, error);
    return setting_refuse_type(spec, "pre-tokenizer", error);
}

bool pipeline_init(Pipeline *pipeline, const json_t *root, Vocabulary *vocabulary, Error *error) {
    Normalizer *normalizer = &pipeline->normalizer;
    return normalizer_read(normalizer, json_object_get(root, "normalizer"), error) &&
           added_read(&pipeline->raw_tokens, &pipeline->normalized_tokens,
                      json_object_get(root, "added_tokens"), normalizer, vocabulary, error) &&
           add_cut(pipeline, &pipeline->raw_tokens, error) &&
           (normalizer->count == 0 ||
            add_step(pipeline, (PipelineStep){.apply = normalize, .normalizer = normalizer},
                     error)) &&
           add_cut(pipeline, &pipeline->normalized_tokens, error) &&
           read_pre_tokenizer(pipeline, json_object_get(root, "pre_tokenizer"), error);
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
    Run run = {pipeline->steps + pipeline->count, sink, pcre2_match_data_create(1, NULL),
               pcre2_match_context_create(NULL), error};
    bool ok = (run.match && run.limits) || error_set(error, "out of memory");
    if (ok) {
        /* Backing out of one long run of spaces takes a step for each. */
        pcre2_set_match_limit(run.limits, (uint32_t)size_min(MATCH_STEPS + 8 * length, UINT32_MAX));
        ok = pipeline->steps->apply(pipeline->steps, &run, (Piece){text, length, true});
    }
    pcre2_match_context_free(run.limits);
    pcre2_match_data_free(run.match);
    return ok;
}
