#include "token/tokenizer.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "token/bpe.h"
#include "token/pipeline.h"
#include "token/setting.h"

struct Tokenizer {
    json_t *root; /* owns every token's spelling */
    Vocabulary vocabulary;
    Bpe bpe;
    Pipeline pipeline;
    int32_t bos;
};

static bool check_model(const json_t *model, Error *error) {
    static const char *const LACKED[] = {"dropout", "continuing_subword_prefix",
                                         "end_of_word_suffix", "byte_fallback", "ignore_merges"};
    /* Early files, GPT-2's among them, give no type. */
    bool untyped_bpe = !json_object_get(model, "type") && json_object_get(model, "merges");
    if (!untyped_bpe && !setting_has_type(model, "BPE"))
        return setting_refuse_type(model, "tokenizer model", error);
    for (size_t i = 0; i < COUNT_OF(LACKED); i++)
        if (!setting_require_off(model, LACKED[i], error))
            return false;
    return true;
}

/* An unknown token changes nothing where every byte has a token of its own. */
static bool check_unknown_token(const json_t *model, const Vocabulary *vocabulary, Error *error) {
    for (size_t byte = 0; byte < COUNT_OF(vocabulary->byte_ids); byte++)
        if (vocabulary->byte_ids[byte] < 0)
            return setting_require_off(model, "unk_token", error);
    return true;
}

static bool check_decoder(const json_t *spec, Error *error) {
    return setting_is_absent(spec) || setting_has_type(spec, "ByteLevel") ||
           setting_refuse_type(spec, "decoder", error);
}

static bool read_template(Tokenizer *tokenizer, const json_t *spec, Error *error) {
    const json_t *items = json_object_get(spec, "single");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *special = json_object_get(json_array_get(items, i), "SpecialToken");
        if (!special)
            break; /* the text's own place */
        const char *name = json_text_or(special, "id", "");
        const json_t *entry = json_object_get(json_object_get(spec, "special_tokens"), name);
        const json_t *ids = json_object_get(entry, "ids"), *id = json_array_get(ids, 0);
        if (tokenizer->bos >= 0 || json_array_size(ids) > 1)
            return error_set(error, "a template with several leading tokens is not supported");
        if (!json_is_integer(id) || !vocabulary_has(&tokenizer->vocabulary, json_integer_value(id)))
            return error_set(error, "the template's token \"%s\" has no valid id", name);
        tokenizer->bos = (int32_t)json_integer_value(id);
    }
    return true;
}

static bool read_post_processor(Tokenizer *tokenizer, const json_t *spec, Error *error) {
    if (setting_is_absent(spec) || setting_has_type(spec, "ByteLevel"))
        return true;
    if (setting_has_type(spec, "TemplateProcessing"))
        return read_template(tokenizer, spec, error);
    if (!setting_has_type(spec, "Sequence"))
        return setting_refuse_type(spec, "post-processor", error);
    const json_t *parts = json_object_get(spec, "processors");
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (!read_post_processor(tokenizer, json_array_get(parts, i), error))
            return false;
    return true;
}

/* The file's truncation and padding shape batches, not ids, and are left aside. */
static bool read_parts(Tokenizer *tokenizer, Error *error) {
    const json_t *root = tokenizer->root, *model = json_object_get(root, "model");
    Vocabulary *vocabulary = &tokenizer->vocabulary;
    return check_model(model, error) &&
           vocabulary_init(vocabulary, json_object_get(model, "vocab"),
                           json_array_size(json_object_get(root, "added_tokens")), error) &&
           check_unknown_token(model, vocabulary, error) &&
           bpe_init(&tokenizer->bpe, json_object_get(model, "merges"), vocabulary, error) &&
           pipeline_init(&tokenizer->pipeline, root, vocabulary, error) &&
           read_post_processor(tokenizer, json_object_get(root, "post_processor"), error) &&
           check_decoder(json_object_get(root, "decoder"), error);
}

Tokenizer *tokenizer_open(const char *folder, Error *error) {
    Path path;
    if (!path_format(&path, error, "%s/tokenizer.json", folder))
        return NULL;
    Tokenizer *tokenizer = memory_new(1, sizeof *tokenizer, error);
    if (!tokenizer)
        return NULL;
    tokenizer->bos = -1;
    tokenizer->root = json_read_object(path.text, error);
    if (tokenizer->root && (read_parts(tokenizer, error) || error_about(error, "%s", path.text)))
        return tokenizer;
    tokenizer_free(tokenizer);
    return NULL;
}

void tokenizer_free(Tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    pipeline_done(&tokenizer->pipeline);
    bpe_done(&tokenizer->bpe);
    vocabulary_done(&tokenizer->vocabulary);
    json_decref(tokenizer->root);
    free(tokenizer);
}

typedef struct {
    const Tokenizer *tokenizer;
    TokenList *list;
    BpeWorkspace workspace;
} Encoding;

static bool make_room(TokenList *list, size_t more, Error *error) {
    return memory_reserve(&list->ids, &list->capacity, list->count + more, sizeof *list->ids,
                          error);
}

static bool append_token(void *context, int32_t id, Error *error) {
    TokenList *list = ((Encoding *)context)->list;
    if (!make_room(list, 1, error))
        return false;
    list->ids[list->count++] = id;
    return true;
}

/* A byte with no token is dropped before merging, so its neighbours may join. */
static bool append_word(void *context, const char *text, size_t length, Error *error) {
    Encoding *encoding = context;
    const Tokenizer *tokenizer = encoding->tokenizer;
    TokenList *list = encoding->list;
    if (!make_room(list, length, error))
        return false;
    int32_t *ids = list->ids + list->count;
    size_t count = 0;
    for (size_t i = 0; i < length; i++) {
        int32_t id = tokenizer->vocabulary.byte_ids[(unsigned char)text[i]];
        if (id >= 0)
            ids[count++] = id;
    }
    if (!bpe_merge(&tokenizer->bpe, &encoding->workspace, ids, &count, error))
        return false;
    list->count += count;
    return true;
}

bool tokenizer_encode(const Tokenizer *tokenizer, const char *text, size_t length, TokenList *list,
                      Error *error) {
    Encoding encoding = {.tokenizer = tokenizer, .list = list};
    PipelineSink sink = {append_word, append_token, &encoding};
    bool ok = pipeline_run(&tokenizer->pipeline, text, length, &sink, error);
    bpe_workspace_done(&encoding.workspace);
    return ok;
}

int32_t tokenizer_bos(const Tokenizer *tokenizer) {
    return tokenizer->bos;
}

char *tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count, char *out,
                       size_t capacity) {
    if (capacity == 0)
        return out;
    size_t used = 0;
    for (size_t i = 0; i < count; i++)
        used += vocabulary_bytes(&tokenizer->vocabulary, ids[i], out + used, capacity - 1 - used);
    out[used] = '\0';
    return out;
}
