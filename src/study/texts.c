/* A study's texts, and the streams that carry them through the model. */
#include "study/study_private.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "corpus/corpus.h"
#include "model/identity.h"

/* Raise it when a cache entry's layout or meaning changes. */
enum { CACHE_FORMAT = 5 };

#define BUNDLED_CALIBRATION "text/calibration.txt"

/* Held-out states beyond this many bytes in all are computed again, not kept. */
#define HELD_OUT_KEEP_LIMIT 4e9

/* Rows of ids need no tokenizer, so the reason why there is none is only noted, in `no_tokenizer`.
 */
static bool open_source(Study *study, const WordList *files, TextSource *source,
                        Error *no_tokenizer, Error *error) {
    if (!model_check_can_run(study->model, error))
        return false;
    if (!study->tokenizer)
        study->tokenizer = tokenizer_open(study->model->folder.text, no_tokenizer);
    const char *chat = study->options.chat;
    bool has_format = chat && study->tokenizer &&
                      (strcmp(chat, CHAT_AUTO) != 0 || tokenizer_chat_template(study->tokenizer));
    if (has_format && !study->chat)
        study->chat = chat_open(study->tokenizer, chat, study->options.chat_date, error);
    if (has_format && !study->chat)
        return false;
    *source = (TextSource){.chat = study->chat,
                           .files = files->words,
                           .file_count = files->count,
                           .field = study->options.field,
                           .tokenizer = study->tokenizer,
                           .no_tokenizer = no_tokenizer,
                           .vocabulary = study->model->architecture.vocabulary,
                           .cache_folder = &study->cache_folder};
    return true;
}

/* Once a study, for a text of the user's that has rows. */
static void note_chat(Study *study, const WordList *files, bool has_chats,
                      const Progress *progress) {
    const char *note = NULL;
    bool has_rows = files->count > 0 && corpus_form(files->words[0]) != CORPUS_BY_CONTENT;
    if (has_chats)
        note = chat_doubt(study->chat);
    else if (has_rows && study->options.chat && study->tokenizer && !study->chat)
        note = "the model has no chat template, so any messages are read as plain text";
    if (note && !study->has_noted_chat)
        progress_notice(progress, "%s", note);
    study->has_noted_chat |= note != NULL;
}

bool study_tokenize(Study *study, const WordList *files, TextIds *text, const Progress *progress,
                    Error *error) {
    TextSource source;
    Error no_tokenizer;
    if (!open_source(study, files, &source, &no_tokenizer, error))
        return false;
    if (!text_ids_read(text, &source, progress, error))
        return false;
    note_chat(study, files, text->marks != NULL, progress);
    return true;
}

static size_t count_stdin(const WordList *files) {
    size_t count = 0;
    for (size_t i = 0; i < files->count; i++)
        count += strcmp(files->words[i], CORPUS_STDIN) == 0;
    return count;
}

size_t study_stdin_count(const StudyOptions *options) {
    return count_stdin(&options->calibration) + count_stdin(&options->held_out);
}

bool study_check_texts(const StudyOptions *options, Error *error) {
    return study_stdin_count(options) <= 1 ||
           error_usage(error, "standard input can be read only once; give - for one text alone");
}

static bool name_files(Text *text, const WordList *files, Error *error) {
    TextSummary *summary = &text->summary;
    summary->bundled = files->count == 0;
    if (files->count <= 1)
        text_format(summary->name, sizeof summary->name, "%s",
                    summary->bundled ? "bundled text" : path_name(corpus_name(files->words[0])));
    else
        text_format(summary->name, sizeof summary->name, "%s and %zu more",
                    path_name(corpus_name(files->words[0])), files->count - 1);
    json_free(text->files);
    text->files = json_new_array();
    for (size_t i = 0; i < files->count; i++) {
        const char *path = files->words[i];
        if (!json_push(text->files,
                       strcmp(path, CORPUS_STDIN) == 0 ? json_text(path) : json_path(path), error))
            return false;
    }
    return true;
}

static bool check_answers(const Windows *windows, const TextSource *source, Error *error) {
    for (size_t t = 0; t < windows_tokens(windows); t++)
        if (windows->origins[t].is_answer)
            return true;
    return error_set(error, "%s: --assistant-only finds no assistant's turn to score; %s",
                     corpus_name(source->files[0]),
                     windows->has_chats ? "a longer --seq-len may reach one"
                                        : "it needs rows of messages as --text, and --chat");
}

static bool read_windows(Study *study, Windows *windows, Windows *spare, const WordList *files,
                         const char *bundled, const WindowRequest *request,
                         const Progress *progress, Error *error) {
    TextSource source;
    Error no_tokenizer;
    Path path;
    const char *fallback = path.text;
    if (!open_source(study, files, &source, &no_tokenizer, error) ||
        !path_bundled(&path, bundled, error))
        return false;
    if (files->count == 0 && !source.tokenizer) {
        *error = no_tokenizer;
        return false;
    }
    if (files->count == 0) {
        source.files = &fallback;
        source.file_count = 1;
        source.field = NULL;
    }
    source.marks_answers = study->options.assistant_only && files == &study->options.held_out;
    if (!windows_read(windows, spare, &source, request, progress, error))
        return false;
    if (source.marks_answers && !check_answers(windows, &source, error)) {
        windows_free(windows);
        return false;
    }
    if (!source.tokenizer)
        progress_notice(progress, "the ids are used as they are, with no BOS added: %s",
                        no_tokenizer.message);
    return true;
}

/* The probe is the windows that calibration leaves over. Where those are too few, it is the bundled
 * text; without that, it stays empty and the calibration windows serve. */
static bool complete_probe(Study *study, Windows *probe, const Windows *calibration,
                           WindowRequest request, const Progress *progress, Error *error) {
    enum { MOST_SHORTFALL = 4 };
    size_t wanted = windows_probe_count(calibration);
    bool has_bundled = study->tokenizer && study->options.calibration.count > 0;
    if (probe->count * MOST_SHORTFALL < wanted) {
        windows_free(probe);
        request.length = calibration->length;
        request.tokens = wanted * calibration->length;
        /* A tokenizer or a vocabulary that cannot take the bundled text only rules it out. */
        Error cause;
        errno = 0;
        if (has_bundled &&
            !read_windows(study, probe, NULL, &(WordList){0}, BUNDLED_CALIBRATION, &request,
                          progress, &cause) &&
            (cause.kind == ERROR_CANCELLED || errno == ENOMEM)) {
            *error = cause;
            return false;
        }
    }
    bool is_led = study->tokenizer && request.bos == BOS_EACH;
    return windows_add_offset(probe, wanted, is_led ? tokenizer_bos(study->tokenizer) : -1, error);
}

static bool read_text(Study *study, Text *text, const WordList *files, const char *bundled,
                      size_t tokens, const Progress *progress, Error *error) {
    if (text->windows.ids)
        return true;
    const StudyOptions *options = &study->options;
    size_t context = study->model->architecture.context;
    WindowRequest request = {
        .tokens = tokens,
        .length = options->seq_len ? options->seq_len : size_min(DEFAULT_SEQ_LEN, context),
        .bos = options->bos,
    };
    Windows windows, probe = {0};
    bool calibrates = text == &study->calibration_text;
    if (!name_files(text, files, error) ||
        !read_windows(study, &windows, calibrates ? &probe : NULL, files, bundled, &request,
                      progress, error))
        return false;
    bool ok = !calibrates || complete_probe(study, &probe, &windows, request, progress, error);
    if (!ok || text->windows.ids) { /* a short call, from inside a yield, may have read it too */
        windows_free(&windows);
        windows_free(&probe);
        return ok;
    }
    if (calibrates)
        study->probe_windows = probe;
    if (options->field && options->calibration.count + options->held_out.count == 0 &&
        !study->calibration_text.windows.ids && !study->held_out_text.windows.ids)
        progress_notice(progress, "--field is not used, as the bundled text has no rows");
    note_chat(study, files, windows.has_chats, progress);
    size_t shared = windows.has_chats ? windows_shared_start(&windows) : 0;
    if (2 * shared > windows.length)
        progress_notice(progress,
                        "%s: all windows begin with the same %zu of %zu tokens; a longer --seq-len "
                        "gets past the system prompt",
                        text->summary.name, shared, windows.length);
    text->windows = windows;
    text->seq_len = request.length;
    TextSummary *summary = &text->summary;
    summary->tokens = windows_tokens(&text->windows);
    summary->seq_len = text->windows.length;
    summary->wanted =
        tokens == ALL_TOKENS ? summary->tokens : tokens - tokens % size_min(request.length, tokens);
    return true;
}

static size_t stride_of(const Study *study) {
    return study->calibration.economy.thins_states ? stream_best_stride(study->model) : 0;
}

Stream study_stream(const Study *study, const Windows *windows, Precision precision,
                    const char *text_name, const char *activity) {
    Stream stream = {
        .model = study->model, .windows = windows, .precision = precision, .activity = activity};
    stream.stride = study->calibration.economy.is_lean ? stride_of(study) : 0;
    CacheSet *cache_set = &stream.cache_set;
    cache_set->folder = study->cache_folder;
    cache_set->precondition = model_unchanged(study->model);
    cache_set->key =
        hash_extend_text(study->model_hash, "%d %s %s %s", CACHE_FORMAT,
                         precision_kernels(precision).text, ptq_blas_name(), windows->hash.text);
    const char *manner = precision == PRECISION_BF16 ? " in BF16" : "";
    if (windows->ids)
        text_format(cache_set->label, sizeof cache_set->label, "%s: %s%s on %zu x %zu tokens of %s",
                    study->model->name, activity, manner, windows->count, windows->length,
                    text_name);
    else
        text_format(cache_set->label, sizeof cache_set->label, "%s: its inputs%s",
                    study->model->name, manner);
    return stream;
}

static bool open_stream(Study *study, Stream *stream, const Text *text, Precision precision,
                        const char *activity, const Progress *progress, Error *error) {
    Hash hash = study->model_hash;
    if (!hash.text[0] && !model_hash(study->model, &study->cache_folder, &hash, progress, error))
        return false;
    study->model_hash = hash;
    *stream = study_stream(study, &text->windows, precision, text->summary.name, activity);
    return true;
}

static bool read_calibration(Study *study, const Progress *progress, Error *error) {
    return progress_poll(progress, error) &&
           read_text(study, &study->calibration_text, &study->options.calibration,
                     BUNDLED_CALIBRATION, study->options.tokens, progress, error);
}

bool study_calibration_text(Study *study, TextSummary *summary, const Progress *progress,
                            Error *error) {
    if (!read_calibration(study, progress, error))
        return false;
    const Windows *windows = &study->calibration_text.windows;
    const char *missed =
        study->tokenizer
            ? tokenizer_missed_chat_token(study->tokenizer, windows->ids, windows_tokens(windows))
            : NULL;
    if (missed && study->chat && !chat_is_recognized(study->chat))
        progress_notice(progress, "no chat token such as %s occurs in calibration, and %s", missed,
                        chat_doubt(study->chat));
    else if (missed)
        progress_notice(progress,
                        "no chat token such as %s occurs in calibration; give --calib rows of "
                        "messages with --chat auto, or rows of input_ids",
                        missed);
    *summary = study->calibration_text.summary;
    summary->has_probe = study->probe_windows.count > 0;
    return true;
}

bool study_held_out_text(Study *study, TextSummary *summary, const Progress *progress,
                         Error *error) {
    if (!model_check_has_head(study->model, error) || !progress_poll(progress, error) ||
        !read_text(study, &study->held_out_text, &study->options.held_out, "text/held-out.txt",
                   study->options.eval_tokens, progress, error))
        return false;
    *summary = study->held_out_text.summary;
    return true;
}

void study_open_probe(Study *study, const Windows *windows) {
    study->probe = study_stream(study, windows, study->calibration.stream.precision, "other text",
                                "predicting");
    study->probe.is_used_once = stream_is_bulky(&study->probe);
}

bool study_need_calibration(Study *study, const Progress *progress, Error *error) {
    Stream *stream = &study->calibration.stream;
    if (stream->model)
        return true;
    if (model_can_run(study->model) && !read_calibration(study, progress, error))
        return false;
    if (!open_stream(study, stream, &study->calibration_text, study->options.precision,
                     "calibrating", progress, error))
        return false;
    study->calibration.seed = study->options.seed;
    study->probe_is_fitted = study->probe_windows.count == 0;
    if (study->probe_is_fitted)
        study->probe = *stream;
    else
        study_open_probe(study, &study->probe_windows);
    return true;
}

bool study_need_held_out(Study *study, const Progress *progress, Error *error) {
    Stream *stream = &study->held_out;
    TextSummary summary;
    if (!study_held_out_text(study, &summary, progress, error) ||
        !open_stream(study, stream, &study->held_out_text, PRECISION_F32, "evaluating", progress,
                     error))
        return false;
    stream->transient = study->calibration.economy.is_lean ||
                        (double)stream_hidden_size(stream) * (double)study->model->stage_count >
                            HELD_OUT_KEEP_LIMIT;
    return true;
}

void study_set_economy(Study *study, Economy economy) {
    study->calibration.economy = economy;
    study->calibration.stream.stride = stride_of(study);
    study->probe.stride = economy.is_lean ? stride_of(study) : 0;
    study->held_out.transient |= economy.is_lean;
}

char *study_token_text(const Study *study, size_t first, size_t count, char *out, size_t capacity) {
    const Windows *windows = &study->calibration_text.windows;
    size_t tokens = windows_tokens(windows);
    out[0] = '\0';
    if (first >= tokens || !study->tokenizer)
        return out;
    return tokenizer_decode(study->tokenizer, windows->ids + first, size_min(count, tokens - first),
                            out, capacity);
}
