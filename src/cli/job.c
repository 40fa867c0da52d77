#include "cli/job.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"

bool job_run(const Arguments *arguments, Console *console, bool (*work)(Job *job, Error *error),
             Error *error) {
    Job job = {.arguments = arguments, .console = console, .progress = &console->progress};
    if (!(job.study = study_open(&arguments->study, job.progress, error)))
        return false;
    job.model = study_model(job.study);
    job.result = json_object();
    bool ok = json_put(job.result, "model", json_text(job.model->name), error) && work(&job, error);
    json_decref(job.result);
    study_close(job.study);
    return ok;
}

static bool note_text(Job *job, const TextSummary *text, const char *key, const char *use,
                      const char *option, Error *error) {
    if (text->bundled)
        progress_notice(job->progress, "%s on the bundled text; bring your own with %s FILE", use,
                        option);
    if (text->tokens < text->wanted)
        progress_notice(job->progress, "%s: only %zu of the %zu tokens asked for; using those",
                        text->name, text->tokens, text->wanted);
    return json_put(job->result, key,
                    json_pack("{so sb sI sI}", "text", json_text(text->name), "bundled",
                              text->bundled, "tokens", (json_int_t)text->tokens, "seq_len",
                              (json_int_t)text->seq_len),
                    error);
}

bool job_note_calibration(Job *job, size_t widest, Error *error) {
    if (widest == NO_LAYER)
        return true;
    const Layer *layer = &job->model->layers[widest];
    TextSummary text = {.tokens = layer->input ? layer->input->shape[0] : 0};
    if (model_can_run(job->model) &&
        !(study_calibration_text(job->study, &text, job->progress, error) &&
          note_text(job, &text, "calibration", "calibrating", "--calib", error)))
        return false;
    if (!model_can_run(job->model) && job->arguments->study.calibration.count)
        progress_notice(job->progress, "--calib is not used: a layer file brings its own inputs");
    if (model_has_input(job->model, widest) && text.tokens < 2 * layer->columns)
        progress_notice(job->progress,
                        "%s has %zu inputs and only %zu calibration tokens; with fewer than twice "
                        "as many tokens as inputs, calibration overfits and errors read too low",
                        layer->name, layer->columns, text.tokens);
    return true;
}

bool job_note_held_out(Job *job, Error *error) {
    TextSummary text;
    return study_held_out_text(job->study, &text, error) &&
           note_text(job, &text, "held_out", "evaluating", "--text", error);
}

static void print_text(const json_t *text, const char *title) {
    if (text)
        console_line("%s%lld tokens of %s", title,
                     json_integer_value(json_object_get(text, "tokens")),
                     json_text_or(text, "text", ""));
}

void job_print_heading(const Job *job) {
    console_line("model        %s", job->model->name);
    print_text(json_object_get(job->result, "calibration"), "calibration  ");
    print_text(json_object_get(job->result, "held_out"), "held out     ");
}

bool parse_scheme(const char *text, PtqScheme *scheme, Error *error) {
    char reason[256];
    return ptq_scheme_parse(scheme, text, reason, sizeof reason) ||
           error_set(error, "scheme \"%s\": %s", text, reason);
}

static bool mark(const Model *model, const WordList *patterns, bool *flags, bool value,
                 Error *error) {
    for (size_t p = 0; p < patterns->count; p++) {
        bool found = false;
        for (size_t i = 0; i < model->layer_count; i++)
            if (layer_matches(&model->layers[i], patterns->words[p])) {
                flags[i] = value;
                found = true;
            }
        size_t only;
        if (found)
            continue;
        if (!model_find_layer(model, patterns->words[p], &only, error))
            return false;
        flags[only] = value;
    }
    return true;
}

bool *job_select_layers(const Job *job, Error *error) {
    const Model *model = job->model;
    const Arguments *arguments = job->arguments;
    bool *flags = memory_new(model->layer_count, sizeof *flags, error);
    if (!flags)
        return NULL;
    for (size_t i = 0; arguments->layers.count == 0 && i < model->layer_count; i++)
        flags[i] = model->layers[i].role == ROLE_BLOCK || model->layers[i].role == ROLE_LOOSE ||
                   arguments->study.embeddings;
    if (mark(model, &arguments->layers, flags, true, error) &&
        mark(model, &arguments->exceptions, flags, false, error) &&
        (memchr(flags, true, model->layer_count) || error_set(error, "--except leaves no layer")))
        return flags;
    free(flags);
    return NULL;
}
