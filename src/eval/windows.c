#include "eval/windows.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "format/corpus.h"

const char *const bos_mode_names[3] = {"each", "once", "none"};

bool bos_mode_parse(const char *text, BosMode *mode) {
    for (size_t i = 0; i < COUNT_OF(bos_mode_names); i++)
        if (strcasecmp(text, bos_mode_names[i]) == 0) {
            *mode = (BosMode)i;
            return true;
        }
    return false;
}

typedef struct {
    const Tokenizer *tokenizer;
    size_t vocabulary;
    TokenList *list;
    char *text; /* gathered, and not yet tokenized */
    size_t length, capacity;
} Gathering;

static bool gather_text(void *context, const char *text, size_t length, Error *error) {
    Gathering *gathering = context;
    size_t gap = gathering->length ? 2 : 0, total = gathering->length + gap + length;
    if (!memory_reserve(&gathering->text, &gathering->capacity, total, 1, error))
        return false;
    memset(gathering->text + gathering->length, '\n', gap);
    memcpy(gathering->text + total - length, text, length);
    gathering->length = total;
    return true;
}

static bool encode_gathered(Gathering *gathering, Error *error) {
    size_t length = gathering->length;
    gathering->length = 0;
    return tokenizer_encode(gathering->tokenizer, gathering->text, length, gathering->list, error);
}

static bool gather_id(void *context, double id, Error *error) {
    Gathering *gathering = context;
    if (id >= (double)gathering->vocabulary)
        return error_set(error,
                         "id %.15g is beyond the model's %zu tokens; was it made by another "
                         "tokenizer?",
                         id, gathering->vocabulary);
    return encode_gathered(gathering, error) && token_list_add(gathering->list, (int32_t)id, error);
}

bool windows_tokenize(const Tokenizer *tokenizer, size_t vocabulary, const WindowRequest *request,
                      TokenList *list, Error *error) {
    Gathering gathering = {.tokenizer = tokenizer, .vocabulary = vocabulary, .list = list};
    CorpusSink sink = {gather_text, gather_id, &gathering};
    bool ok = true;
    for (size_t i = 0; ok && i < request->file_count; i++)
        ok = corpus_read(request->files[i], request->field, &sink, error);
    ok = ok && encode_gathered(&gathering, error);
    free(gathering.text);
    return ok;
}

static bool lead_once(TokenList *list, int32_t bos, Error *error) {
    if (bos < 0 || (list->count > 0 && list->ids[0] == bos))
        return true;
    if (!token_list_add(list, bos, error))
        return false;
    memmove(list->ids + 1, list->ids, (list->count - 1) * sizeof bos);
    list->ids[0] = bos;
    return true;
}

/* Where the text has its own BOS at the start of a window, that one serves as the lead. */
static void drop_own_leads(TokenList *list, int32_t lead, size_t body) {
    size_t kept = 0;
    for (size_t at = 0; at < list->count;) {
        at += list->ids[at] == lead;
        for (size_t i = 0; i < body && at < list->count; i++)
            list->ids[kept++] = list->ids[at++];
    }
    list->count = kept;
}

/* `lead` is the token that starts each window, or -1. */
static bool cut(Windows *windows, TokenList *list, int32_t lead, const WindowRequest *request,
                Error *error) {
    size_t led = lead >= 0, length = size_min(request->length, request->tokens);
    if (led && length > 1)
        drop_own_leads(list, lead, length - 1);
    length = size_min(length, list->count + led);
    if (length < 2 || list->count == 0)
        return error_set(error, "%s: the text has fewer than two tokens",
                         corpus_name(request->files[0]));
    size_t body = length - led, available = list->count / body;
    windows->length = length;
    windows->count = size_min(available, request->tokens / length);
    if (!(windows->ids = memory_new(windows->count, length * sizeof(int32_t), error)))
        return false;
    for (size_t i = 0; i < windows->count; i++) {
        int32_t *window = windows->ids + i * length;
        window[0] = lead;
        memcpy(window + led, list->ids + i * available / windows->count * body, body * sizeof lead);
    }
    windows->hash = hash_extend_text(
        hash_bytes(windows->ids, windows_tokens(windows) * sizeof lead), "%zu", length);
    return true;
}

static bool check_vocabulary(const Windows *windows, size_t vocabulary, Error *error) {
    for (size_t i = 0; i < windows_tokens(windows); i++)
        if ((size_t)windows->ids[i] >= vocabulary)
            return error_set(error, "the tokenizer gives id %d, but the model has only %zu tokens",
                             windows->ids[i], vocabulary);
    return true;
}

bool windows_read(Windows *windows, const Tokenizer *tokenizer, size_t vocabulary,
                  const WindowRequest *request, Error *error) {
    *windows = (Windows){0};
    int32_t bos = tokenizer_bos(tokenizer);
    TokenList list = {0};
    bool ok = windows_tokenize(tokenizer, vocabulary, request, &list, error) &&
              (request->bos != BOS_ONCE || lead_once(&list, bos, error)) &&
              cut(windows, &list, request->bos == BOS_EACH ? bos : -1, request, error) &&
              check_vocabulary(windows, vocabulary, error);
    free(list.ids);
    if (!ok)
        windows_free(windows);
    return ok;
}

void windows_free(Windows *windows) {
    free(windows->ids);
    *windows = (Windows){0};
}
