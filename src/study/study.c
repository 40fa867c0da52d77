#include "study/study_private.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "build_config.h"
#include "model/identity.h"

bool study_cache_folder(const StudyOptions *options, Path *folder, Error *error) {
    return options->cache ? path_format(folder, error, "%s", options->cache)
                          : path_xdg(folder, "XDG_CACHE_HOME", ".cache", "ptqlens", error);
}

static bool check_seq_len(const Study *study, Error *error) {
    size_t context = study->model->architecture.context;
    if (!model_can_run(study->model) || study->options.seq_len <= context)
        return true;
    return error_set(error, "%s: --seq-len %zu is above the model's context; use %zu or less",
                     study->model->name, study->options.seq_len, context);
}

static bool set_threads(size_t threads, Error *error) {
    return ptq_set_threads((int)threads) ||
           error_set(error,
                     "ulimit -v or -d leaves no room for OpenBLAS's %d MiB a thread; raise the "
                     "limit, or lower --threads",
                     2 * PTQ_BLAS_BUFFER_BYTES >> 20);
}

/* A look at a model whose tokenizer cannot be read still shows its weights. */
static bool do_without_tokenizer(Study *study, const Progress *progress, Error *error) {
    const StudyOptions *options = &study->options;
    if (!options->weights_suffice || options->calibration.count || !model_can_run(study->model))
        return true;
    Error cause;
    errno = 0;
    study->tokenizer = tokenizer_open(study->model->folder.text, &cause);
    return study->tokenizer || errno == ENOMEM ||
           model_drop_forward_pass(study->model, cause.message, progress, error);
}

static bool check_target(const Study *study, Error *error) {
    const Target *target = study->options.target;
    return !target->check_model || !model_can_run(study->model) ||
           target->check_model(study->model, error);
}

static bool make_loads(Study *study, Error *error) {
    const Model *model = study->model;
    size_t count = model->stage_count * model->architecture.experts.count;
    study->loads = count ? memory_new(count, sizeof *study->loads, error) : NULL;
    return !count || study->loads;
}

/* From here on, the study's options hold the precision in force. */
static void settle_precision(StudyOptions *options, const Progress *progress) {
    Error cause;
    if (precision_check(options->precision, &cause))
        return;
    progress_notice(progress, "using f32, not bf16: %s", cause.message);
    options->precision = PRECISION_F32;
}

Study *study_open(const StudyOptions *options, const Progress *progress, Error *error) {
    Study *study = memory_new(1, sizeof *study, error);
    if (!study)
        return NULL;
    study->options = *options;
    study->trial_effort = study->plan_effort = options->effort;
    cache_enter(study_cache_limit(options));
    bool ok = set_threads(options->threads, error) && study_check_texts(options, error);
    if (ok)
        settle_precision(&study->options, progress);
    if (ok && study_cache_folder(options, &study->cache_folder, error))
        study->model = model_open(options->model, options->refresh, progress, error);
    ok = study->model && check_seq_len(study, error);
    ok = ok && do_without_tokenizer(study, progress, error);
    ok = ok && make_loads(study, error);
    if (ok && check_target(study, error))
        return study;
    study_close(study);
    return NULL;
}

static void free_text(Text *text) {
    windows_free(&text->windows);
    json_free(text->files);
}

void study_close(Study *study) {
    if (!study)
        return;
    json_free(study->run.row);
    json_free(study->sweep_run.row);
    json_free(study->plan_run.row);
    store_close(study->store);
    layer_session_close(&study->front);
    layer_session_close(&study->back);
    blob_close(&study->base_logits);
    calibration_close(&study->calibration);
    free_text(&study->calibration_text);
    free_text(&study->held_out_text);
    windows_free(&study->probe_windows);
    windows_free(&study->short_probe_windows);
    free(study->loads);
    chat_free(study->chat);
    tokenizer_free(study->tokenizer);
    model_free(study->model);
    cache_leave();
    free(study);
}

const StudyOptions *study_options(const Study *study) {
    return &study->options;
}

const Model *study_model(const Study *study) {
    return study->model;
}

Json *study_model_source(const Study *study) {
    const char *source = study->options.model;
    Path absolute;
    bool is_relative = source[0] != '/' && strcmp(source, "demo") != 0;
    return json_text(is_relative && realpath(source, absolute.text) ? absolute.text : source);
}

RunSettings study_run_settings(const StudyOptions *options, bool can_run, size_t tokens,
                               size_t seq_len) {
    RunSettings settings = {.model = options->model,
                            .seed = options->seed,
                            .sequential = options->sequential,
                            .target = options->target->name,
                            .precision = precision_names[options->precision]};
    if (can_run) {
        settings.calibration = options->calibration;
        settings.tokens = tokens;
        settings.seq_len = seq_len;
        settings.bos = bos_mode_names[options->bos];
        settings.field = options->field;
        settings.chat = options->chat;
        settings.chat_date = options->chat ? options->chat_date : NULL;
    }
    return settings;
}

/* A sweep is resumed under any effort, so it has none of its own. */
static const char *recorded_effort(const Study *study, const char *kind) {
    if (strcmp(kind, "sweep") == 0)
        return NULL;
    return effort_names[strcmp(kind, "tui") == 0 ? study->trial_effort : study->plan_effort];
}

static Json *run_row(const Study *study, const char *kind, const RunSettings *settings,
                     Error *error) {
    static const char *const of_text[] = {
        "calibration_files", "calibration_hash", "tokens", "seq_len", "bos", "field"};
    const Text *text = &study->calibration_text;
    const Json *request = strcmp(kind, study->options.kind) == 0 ? study->options.request : NULL;
    Json *row =
        JSON_OBJECT({"request", json_share(request)}, {"identity", json_text(study->identity.text)},
                    {"kind", json_text(kind)}, {"model", study_model_source(study)},
                    {"model_hash", json_text(study->model_hash.text)},
                    {"calibration_files", json_share(text->files)},
                    {"calibration_hash", json_text(text->windows.hash.text)},
                    {"version", json_text(PTQLENS_VERSION)},
                    {"kernel", json_text(precision_kernels(study->options.precision).text)},
                    {"effort", json_text(recorded_effort(study, kind))},
                    {"threads", json_integer(ptq_threads())});
    Json *fields = fields_to_json(run_settings_fields, settings);
    bool ok = json_put_all(row, fields, error);
    json_free(fields);
    for (size_t i = 0; !model_can_run(study->model) && i < COUNT_OF(of_text); i++)
        json_remove(row, of_text[i]);
    if (ok)
        return row;
    json_free(row);
    return NULL;
}

bool study_describe_run(Study *study, const char *kind, Run *run, const Progress *progress,
                        Error *error) {
    if (!study->store)
        study->store = store_open(study->options.database, error);
    if (!study->store || !study_need_calibration(study, progress, error))
        return false;
    if (run->row)
        return true;
    cache_set_claim(&study->calibration.stream.cache_set);
    cache_set_claim(&study->probe.cache_set);
    const Text *text = &study->calibration_text;
    RunSettings settings = study_run_settings(&study->options, model_can_run(study->model),
                                              text->summary.tokens, text->seq_len);
    study->identity = run_settings_identity(&settings, study->model_hash, text->windows.hash,
                                            study->probe_windows.hash);
    Json *row = run_row(study, kind, &settings, error);
    if (!row)
        return false;
    *run = (Run){.row = row, .precondition = model_unchanged(study->model)};
    return true;
}

bool study_open_history(Study *study, const Progress *progress, Error *error) {
    return study_describe_run(study, study->options.kind, &study->run, progress, error);
}
