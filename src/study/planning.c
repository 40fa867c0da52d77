#include "study/planning.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/json.h"
#include "base/memory.h"
#include "eval/prediction.h"
#include "plan/plan_file.h"
#include "study/study_private.h"

/* In a text that a plan names. */
enum { MOST_TOKENS = 1 << 28 };

static Json *describe_origin(const Study *study) {
    const Text *text = &study->calibration_text;
    const StudyOptions *options = &study->options;
    bool has_text = model_can_run(study->model);
    return JSON_OBJECT(
        {"version", json_integer(PLAN_VERSION)}, {"model", study_model_source(study)},
        {"model_hash", json_text(study->model_hash.text)},
        {"predictor", json_integer(PREDICTOR_VERSION)},
        {"calibration",
         JSON_OBJECT({"files", has_text ? json_share(text->files) : json_new_array()},
                     {"hash", json_text(has_text ? text->windows.hash.text : NULL)},
                     {"tokens", has_text ? json_integer(text->summary.tokens) : json_null()},
                     {"seq_len", has_text ? json_integer(text->seq_len) : json_null()},
                     {"bos", json_text(bos_mode_names[options->bos])},
                     {"seed", json_integer(options->seed)},
                     {"sequential", json_flag(options->sequential)},
                     {"precision", json_text(precision_names[options->precision])},
                     {"chat", json_text(options->chat ? options->chat : "none")},
                     {"chat_date", json_text(options->chat ? options->chat_date : NULL)},
                     {options->field ? "field" : NULL, json_text(options->field)})});
}

Json *study_plan_object(const Study *study, const Plan *plan, Error *error) {
    Json *object = describe_origin(study);
    bool ok = plan_to_json(plan, object, error);
    const Text *text = &study->held_out_text;
    if (ok && !isnan(plan->measured_kl) && text->windows.ids)
        ok = json_put(object, "held_out",
                      JSON_OBJECT({"files", json_share(text->files)},
                                  {"tokens", json_integer(text->summary.tokens)},
                                  {"hash", json_text(text->windows.hash.text)},
                                  {text->windows.answers_only ? "assistant_only" : NULL,
                                   text->windows.answers_only ? json_flag(true) : NULL}),
                      error);
    if (ok)
        return object;
    json_free(object);
    return NULL;
}

bool study_set_trial_effort(Study *study, Effort effort, Error *error) {
    if (effort == study->trial_effort)
        return true;
    study->trial_effort = effort;
    study->run.id = 0;
    return !study->run.row ||
           json_put(study->run.row, "effort", json_text(effort_names[effort]), error);
}

void study_set_plan_effort(Study *study, Effort effort) {
    study->plan_effort = effort;
}

Json *study_keep_plan(Study *study, const Plan *plan, const char *path, int64_t *run,
                      const Progress *progress, Error *error) {
    if (!study_describe_run(study, "plan", &study->plan_run, progress, error))
        return NULL;
    if (!record_effort(study->store, &study->plan_run, effort_names[study->plan_effort], error))
        return NULL;
    Json *object = study_plan_object(study, plan, error), *row = json_new_object();
    /* The draft comes first, so that a file that cannot be written loses nothing. */
    bool ok = object && json_put(row, "plan", json_share(object), error) &&
              record_detail(study->store, &study->plan_run, "plans", row, error);
    *run = study->plan_run.id;
    if (ok && path) {
        ok = plan_file_write(object, path, error) &&
             json_put(row, "path", json_path(path), error) &&
             record_detail(study->store, &study->plan_run, "plans", row, error);
        study->plan_run.id = ok ? 0 : *run;
    }
    json_free(row);
    if (ok)
        return object;
    json_free(object);
    return NULL;
}

/* A hash that is given as "" names nothing that exists. */
static const char *given_hash(const char *hash) {
    return !hash ? "" : hash[0] ? hash : "?";
}

PlanOrigin plan_origin(const char *model, const char *calibration, const char *held_out) {
    PlanOrigin origin;
    text_format(origin.model, sizeof origin.model, "%s", given_hash(model));
    text_format(origin.calibration, sizeof origin.calibration, "%s", given_hash(calibration));
    text_format(origin.held_out, sizeof origin.held_out, "%s", given_hash(held_out));
    return origin;
}

static bool matches(const char *recorded, Hash hash) {
    return !recorded[0] || strcasecmp(recorded, hash.text) == 0;
}

bool study_plan_origin(Study *study, const PlanOrigin *origin, bool *same_model, bool *same_tokens,
                       const Progress *progress, Error *error) {
    if (!study_need_calibration(study, progress, error))
        return false;
    *same_model = matches(origin->model, study->model_hash);
    *same_tokens = matches(origin->calibration, study->calibration_text.windows.hash);
    return true;
}

bool study_check_held_out(Study *study, const PlanOrigin *origin, const Progress *progress,
                          Error *error) {
    if (!origin->held_out[0])
        return true;
    TextSummary text;
    if (!study_held_out_text(study, &text, progress, error))
        return false;
    if (!matches(origin->held_out, study->held_out_text.windows.hash))
        progress_notice(progress,
                        "The held-out text has changed since this entry, so its KL will differ.");
    return true;
}

static bool inherit_files(WordList *files, const Json *list, Error *error) {
    if (!list)
        return true;
    files->count = 0;
    bool ok = json_is(list, JSON_KIND_ARRAY);
    for (size_t i = 0; ok && i < json_item_count(list); i++) {
        const char *path = json_as_text(json_item(list, i));
        ok = path && word_list_add(files, path);
    }
    return ok || error_set(error, "files must be a list of at most %d paths", WORD_LIST_LIMIT);
}

static bool inherit_count(size_t *count, const Json *object, const char *key, size_t least,
                          size_t most, Error *error) {
    const Json *value = json_member(object, key);
    if (!value)
        return true;
    double number = json_is(value, JSON_KIND_NUMBER) ? json_number_or_zero(value) : -1;
    if (number < (double)least || number > (double)most || number != floor(number))
        return error_set(error, "%s must be a whole number from %zu to %zu", key, least, most);
    *count = (size_t)number;
    return true;
}

/* What has no such setting was made with none. */
static bool inherit_chat(StudyOptions *options, const Json *calibration, Error *error) {
    const Json *chat = json_member(calibration, "chat"),
               *date = json_member(calibration, "chat_date");
    if ((chat && !json_as_text(chat)) || (date && !json_as_text(date)))
        return error_set(error, "chat and chat_date must be strings");
    Error cause;
    options->chat_date = date ? json_as_text(date) : CHAT_DEFAULT_DATE;
    if (chat_parse_name(chat ? json_as_text(chat) : "none", &options->chat, &cause) &&
        chat_check_date(options->chat_date, &cause))
        return true;
    return error_set(error, "%s", cause.message);
}

static bool inherit_precision(StudyOptions *options, const Json *calibration, Error *error) {
    options->precision = PRECISION_F32;
    return !json_member(calibration, "precision") ||
           precision_parse(json_member_text(calibration, "precision", ""), &options->precision) ||
           error_set(error, "precision must be f32 or bf16");
}

static bool inherit_calibration(StudyOptions *options, const Json *calibration, Error *error) {
    if (!inherit_files(&options->calibration, json_member(calibration, "files"), error))
        return false;
    if (!inherit_count(&options->tokens, calibration, "tokens", 1, MOST_TOKENS, error))
        return false;
    if (!inherit_count(&options->seq_len, calibration, "seq_len", 1, MOST_TOKENS, error))
        return false;
    if (!inherit_count(&options->seed, calibration, "seed", 0, UINT32_MAX, error))
        return false;
    const Json *field = json_member(calibration, "field"), *bos = json_member(calibration, "bos");
    const Json *sequential = json_member(calibration, "sequential");
    if (field && !json_is(field, JSON_KIND_TEXT))
        return error_set(error, "field must be a string");
    if (sequential && !json_is(sequential, JSON_KIND_FLAG))
        return error_set(error, "sequential must be true or false");
    if (bos && !bos_mode_parse(json_member_text(calibration, "bos", ""), &options->bos))
        return error_set(error, "bos must be each, once or none");
    options->field = json_as_text(field);
    options->sequential = sequential ? json_as_flag(sequential) : options->sequential;
    return inherit_precision(options, calibration, error) &&
           inherit_chat(options, calibration, error);
}

bool study_options_inherit(StudyOptions *options, const Json *calibration, Error *error) {
    if (calibration && !json_is(calibration, JSON_KIND_OBJECT))
        return error_set(error, "calibration must be an object");
    return inherit_calibration(options, calibration, error) || error_about(error, "calibration");
}

static bool inherit_held_out(StudyOptions *options, const Json *held_out, Error *error) {
    if (!inherit_files(&options->held_out, json_member(held_out, "files"), error))
        return false;
    if (held_out)
        options->assistant_only = json_as_flag(json_member(held_out, "assistant_only"));
    if (strcmp(json_member_text(held_out, "tokens", ""), "all") != 0)
        return inherit_count(&options->eval_tokens, held_out, "tokens", 1, MOST_TOKENS, error);
    options->eval_tokens = ALL_TOKENS;
    return true;
}

bool study_options_reopen(StudyOptions *options, const Json *entry, Error *error) {
    if (!inherit_held_out(options, json_member(entry, "held_out"), error))
        return error_about(error, "held-out text");
    Json *calibration = json_copy(entry);
    const Json *files = json_member(entry, "calibration_files");
    options->model = json_member_text(entry, "model", options->model);
    bool ok = json_put(calibration, "files", json_share(files), error) &&
              study_options_inherit(options, calibration, error);
    json_free(calibration);
    if (ok)
        options->target = target_find(json_member_text(entry, "target", "any"), error);
    return ok && options->target;
}
