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

bool windows_tokenize(const Tokenizer *tokenizer, const char *const *files, size_t file_count,
                      TokenList *list, Error *error) {
    for (size_t i = 0; i < file_count; i++) {
        size_t length;
        char *text = corpus_read_text(files[i], &length, error);
        if (!text)
            return false;
        bool ok = (i == 0 || tokenizer_encode(tokenizer, "\n\n", 2, list, error)) &&
                  tokenizer_encode(tokenizer, text, length, list, error);
        free(text);
        if (!ok)
            return error_about(error, "%s", files[i]);
    }
    return true;
}

/* `lead` is the token that starts each window, or -1. */
static bool cut(Windows *windows, const TokenList *list, int32_t lead, const WindowRequest *request,
                Error *error) {
    size_t led = lead >= 0;
    size_t length = size_min(size_min(request->length, request->tokens), list->count + led);
    if (length < 2)
        return error_set(error, "%s: the text has fewer than two tokens", request->files[0]);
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
    if (bos >= 0 && request->bos == BOS_ONCE) {
        if (!memory_reserve(&list.ids, &list.capacity, 1, sizeof bos, error))
            return false;
        list.ids[list.count++] = bos;
    }
    bool ok = windows_tokenize(tokenizer, request->files, request->file_count, &list, error) &&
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
