#include "cli/plan_input.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "cli/options.h"
#include "corpus/corpus.h"
#include "plan/plan_file.h"
#include "study/planning.h"

static const char *plan_path(const Arguments *arguments) {
    return arguments->plan ? arguments->plan : arguments->from;
}

static bool same_files(const WordList *given, const WordList *stored) {
    bool same = given->count == stored->count;
    for (size_t i = 0; same && i < given->count; i++) {
        Path absolute;
        const char *path = given->words[i];
        bool is_file = strcmp(path, CORPUS_STDIN) != 0 && realpath(path, absolute.text);
        same = strcmp(is_file ? absolute.text : path, stored->words[i]) == 0;
    }
    return same;
}

/* Whether the command line has the option; with a warning if its value is not the plan's. */
static bool overrides(const Arguments *arguments, const char *option, bool same,
                      const Progress *progress) {
    bool given = option_given(arguments, option);
    if (given && !same)
        progress_notice(progress, "%s overrides the calibration of %s", option,
                        plan_path(arguments));
    return given;
}

static bool check_files(const WordList *files, Error *error) {
    for (size_t i = 0; i < files->count; i++) {
        if (strcmp(files->words[i], CORPUS_STDIN) == 0)
            return error_set(
                error, "it was calibrated on standard input; give that text again with --calib");
        if (!path_exists(files->words[i]))
            return error_set(error, "its calibration text %s is not here; name a copy with --calib",
                             files->words[i]);
    }
    return true;
}

Json *plan_input_read(const Arguments *arguments, StudyOptions *options, const Progress *progress,
                      Error *error) {
    Json *object = plan_file_read(plan_path(arguments), error);
    if (!object)
        return NULL;
    const StudyOptions *given = &arguments->study;
    bool ok = study_options_inherit(options, json_member(object, "calibration"), error);
    if (ok && !option_given(arguments, "--target"))
        options->target = target_find(json_member_text(object, "target", "any"), error);
    if (!ok || !options->target ||
        (!given->calibration.count && !check_files(&options->calibration, error))) {
        error_prepend(error, "%s", plan_path(arguments));
        json_free(object);
        return NULL;
    }
    if (overrides(arguments, "--calib", same_files(&given->calibration, &options->calibration),
                  progress))
        options->calibration = given->calibration;
    /* Where the plan has no field, this one may be meant for the held-out text alone. */
    if (overrides(arguments, "--field",
                  !given->field || !options->field || strcmp(given->field, options->field) == 0,
                  progress))
        options->field = given->field;
    if (overrides(arguments, "--tokens", given->tokens == options->tokens, progress))
        options->tokens = given->tokens;
    if (overrides(arguments, "--seq-len", given->seq_len == options->seq_len, progress))
        options->seq_len = given->seq_len;
    if (overrides(arguments, "--bos", given->bos == options->bos, progress))
        options->bos = given->bos;
    if (overrides(arguments, "--chat", given->chat == options->chat, progress))
        options->chat = given->chat;
    if (overrides(arguments, "--chat-date", strcmp(given->chat_date, options->chat_date) == 0,
                  progress))
        options->chat_date = given->chat_date;
    if (overrides(arguments, "--seed", given->seed == options->seed, progress))
        options->seed = given->seed;
    if (overrides(arguments, "--precision", given->precision == options->precision, progress))
        options->precision = given->precision;
    if (overrides(arguments, "--sequential", options->sequential, progress))
        options->sequential = true;
    return object;
}

static bool check_origin(const CommandContext *context, Error *error) {
    const Arguments *arguments = context->arguments;
    bool same_model, same_tokens;
    const Json *calibration = json_member(context->plan_object, "calibration");
    PlanOrigin origin = plan_origin(json_member_text(context->plan_object, "model_hash", NULL),
                                    json_member_text(calibration, "hash", NULL), NULL);
    if (!study_plan_origin(context->study, &origin, &same_model, &same_tokens, context->progress,
                           error))
        return false;
    if (!same_model)
        return error_set(error,
                         "%s was made for another checkpoint; `ptqlens plan %s --from %s -o FILE` "
                         "carries it over",
                         arguments->plan, context->model->name, arguments->plan);
    if (!same_tokens)
        progress_notice(context->progress, "the calibration tokens are not those of %s",
                        arguments->plan);
    return true;
}

Plan *plan_input_open(const CommandContext *context, Error *error) {
    if (context->arguments->plan && !check_origin(context, error))
        return NULL;
    Plan *plan = plan_from_json(context->plan_object, context->model, context->progress, error);
    if (!plan)
        error_prepend(error, "%s", plan_path(context->arguments));
    else
        plan->target = study_options(context->study)->target;
    return plan;
}
