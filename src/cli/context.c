#include "cli/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "calibrate/calibration.h"
#include "cli/effort_notes.h"
#include "cli/plan_input.h"
#include "export/formats.h"
#include "study/guard.h"

bool context_guard_output(const CommandContext *context, Error *error) {
    const Arguments *arguments = context->arguments;
    if (!arguments->output)
        return true;
    const ExportFormat *format =
        arguments->format ? export_format_find(arguments->format, error) : NULL;
    Output output = {.path = arguments->output,
                     .is_folder = format && format->is_folder,
                     .must_be_new = arguments->no_clobber,
                     .plan_file = arguments->plan ? arguments->plan : arguments->from,
                     .record = context->plan_object};
    return guard_output(&output, &arguments->study, error);
}

bool context_run(const Arguments *arguments, Console *console,
                 bool (*work)(CommandContext *context, Error *error), Error *error) {
    CommandContext context = {
        .arguments = arguments, .console = console, .progress = &console->progress};
    StudyOptions options = arguments->study;
    if (arguments->plan || arguments->from) {
        context.plan_object = plan_input_read(arguments, &options, context.progress, error);
        if (!context.plan_object)
            return false;
    }
    if (context_guard_output(&context, error))
        context.study = study_open(&options, context.progress, error);
    bool ok = context.study != NULL;
    if (ok) {
        context.model = study_model(context.study);
        context.result = json_new_object();
        ok = json_put(context.result, "model", json_text(context.model->name), error) &&
             work(&context, error);
    }
    json_free(context.result);
    study_close(context.study);
    json_free(context.plan_object);
    return ok;
}

static bool note_text(CommandContext *context, const TextSummary *text, const char *key,
                      const char *use, const char *option, Error *error) {
    if (text->bundled)
        progress_notice(context->progress, "%s on the bundled text; bring your own with %s FILE",
                        use, option);
    if (text->tokens < text->wanted)
        progress_notice(context->progress, "%s: only %zu of the %zu tokens asked for; using those",
                        text->name, text->tokens, text->wanted);
    return json_put(context->result, key,
                    JSON_OBJECT({"text", json_text(text->name)},
                                {"bundled", json_flag(text->bundled)},
                                {"tokens", json_integer(text->tokens)},
                                {"seq_len", json_integer(text->seq_len)}),
                    error);
}

bool context_note_calibration(CommandContext *context, size_t widest, Error *error) {
    if (widest == NO_LAYER)
        return true;
    const Layer *layer = &context->model->layers[widest];
    if (model_has_input(context->model, widest) && !calibration_check_width(layer, error))
        return false;
    TextSummary text = {.tokens = layer->input ? layer->input->shape[0] : 0};
    if (model_can_run(context->model) &&
        !(study_calibration_text(context->study, &text, context->progress, error) &&
          note_text(context, &text, "calibration", "calibrating", "--calib", error)))
        return false;
    context->predicts_on_fitted = model_can_run(context->model) && !text.has_probe;
    if (!model_can_run(context->model) && context->arguments->study.calibration.count)
        progress_notice(context->progress,
                        "--calib is not used: a layer file brings its own inputs");
    if (model_has_input(context->model, widest) && text.tokens < 2 * layer->columns)
        progress_notice(context->progress,
                        "%s has %zu inputs and only %zu calibration tokens; with fewer than twice "
                        "as many tokens as inputs, calibration overfits and errors read too low",
                        layer->name, layer->columns, text.tokens);
    return true;
}

bool context_note_expert(CommandContext *context, size_t layer, Error *error) {
    size_t tokens;
    if (!layer_is_expert(&context->model->layers[layer]))
        return true;
    return study_expert_tokens(context->study, layer, &tokens, context->progress, error) &&
           json_put(context->result, "expert_tokens", json_integer(tokens), error);
}

bool context_note_held_out(CommandContext *context, Error *error) {
    TextSummary text;
    return study_held_out_text(context->study, &text, context->progress, error) &&
           note_text(context, &text, "held_out", "evaluating", "--text", error);
}

static void print_estimate(CommandContext *context, const char *line) {
    static const Column columns[] = {{.key = "seconds"},
                                     {.key = "memory_bytes"},
                                     {.key = "cache_bytes"},
                                     {.key = "output_bytes"},
                                     {0}};
    Json *rows = JSON_ARRAY(json_share(json_member(context->result, "forecast")));
    if (!console_print_data(context->console, context->result, columns, rows)) {
        context_print_heading(context);
        Shard shard = context->arguments->study.shard;
        if (shard.count)
            console_line("shard        %zu/%zu, with any calibration that the cache lacks",
                         shard.number, shard.count);
        console_line("estimate     %s", line);
    }
    json_free(rows);
}

JobVerdict context_estimate(CommandContext *context, const Workload *workload, Error *error) {
    context_note_effort(context, workload);
    if (workload->candidates && context->predicts_on_fitted)
        progress_notice(context->progress,
                        "calibration takes all of its text, so KL is predicted on the windows that "
                        "rounding is fitted to, and reads low; lower --tokens");
    JobEstimate estimate;
    char text[512], line[sizeof text + 16];
    if (!study_plan_job(context->study, workload, &estimate, context->progress, error) ||
        !study_check_room(context->study, &estimate, workload->destination, context->progress,
                          error) ||
        !json_put(context->result, "forecast", estimate_json(&estimate), error))
        return JOB_FAILED;
    if (blas_advice(text, sizeof text))
        progress_notice(context->progress, "%s", text);
    context->estimate = estimate;
    estimate_text(&estimate, text, sizeof text);
    context->console->pace = (Pace){.estimated = estimate.seconds,
                                    .began = seconds_now(),
                                    .block_estimated = estimate.first_block_seconds};
    if (context->arguments->dry_run) {
        print_estimate(context, text);
        return JOB_DRY_RUN;
    }
    if (estimate.seconds > LONG_JOB_SECONDS)
        console_announce(context->console, text_format(line, sizeof line, "estimate: %s", text));
    return JOB_GO_AHEAD;
}

Json *context_add_row(CommandContext *context, Json *row, int64_t run, Error *error) {
    Json *rows = json_new_array();
    bool ok = json_push(rows, row, error) && json_put(row, "run", json_integer(run), error);
    if (ok && json_put_all(context->result, row, error))
        return rows;
    json_free(rows);
    return NULL;
}

static void print_text(const Json *text, const char *title) {
    if (text)
        console_line("%s%lld tokens of %s", title, json_member_integer(text, "tokens"),
                     json_member_text(text, "text", ""));
}

void context_print_heading(const CommandContext *context) {
    console_line("model        %s", context->model->name);
    const Json *calibration = json_member(context->result, "calibration");
    long long routed = json_member_integer(context->result, "expert_tokens");
    if (json_member(context->result, "expert_tokens"))
        console_line("calibration  %lld tokens of %s reach this expert%s", routed,
                     json_member_text(calibration, "text", ""),
                     routed ? "" : "; all tokens stand in");
    else
        print_text(calibration, "calibration  ");
    print_text(json_member(context->result, "held_out"), "held out     ");
}

static bool select_layers(const CommandContext *context, bool *flags, bool embeddings,
                          Error *error) {
    const Model *model = context->model;
    const WordList *wanted = &context->arguments->layers,
                   *unwanted = &context->arguments->exceptions;
    const StudyOptions *options = study_options(context->study);
    embeddings |= options->embeddings || options->target->covers_tables;
    for (size_t i = 0; wanted->count == 0 && i < model->layer_count; i++)
        flags[i] = layer_in_usual_scope(&model->layers[i], embeddings);
    for (size_t i = 0; i < wanted->count; i++)
        if (!model_mark_layers(model, wanted->words[i], flags, true, error))
            return false;
    for (size_t i = 0; i < unwanted->count; i++)
        if (!model_mark_layers(model, unwanted->words[i], flags, false, error))
            return false;
    return memchr(flags, true, model->layer_count) || error_set(error, "--except leaves no layer");
}

bool context_scheme_list(const CommandContext *context, SchemeList *choices, Error *error) {
    const WordList *words = &context->arguments->schemes;
    *choices = (SchemeList){0};
    for (size_t i = 0; i < words->count; i++) {
        PtqScheme scheme;
        if (!scheme_parse(&scheme, words->words[i], error))
            return false;
        if (!scheme_list_add(choices, &scheme))
            return error_usage(error, "--scheme takes at most %d schemes here", SCHEME_LIST_LIMIT);
    }
    return true;
}

/* Says once what the target keeps among the blocks' layers, where it quantizes others. */
static bool target_keeps(const CommandContext *context, const Target *target, size_t index,
                         bool *is_noted) {
    const Model *model = context->model;
    if (model->layers[index].role != ROLE_BLOCK || model->family->transposed ||
        target->converts_to_gguf || target_choices(target, model, index).count > 0)
        return false;
    PtqScheme plain = ptq_scheme_default();
    plain.granularity = PTQ_ROW;
    plain.group = 0;
    if (!*is_noted)
        progress_notice(context->progress, "%s and the layers like it stay as they are: %s",
                        model->layers[index].name, target_problem(target, model, index, &plain));
    *is_noted = true;
    return true;
}

Candidates *context_candidates(CommandContext *context, const SchemeList *choices, bool embeddings,
                               Error *error) {
    bool *selected = memory_new(context->model->layer_count, sizeof *selected, error);
    Candidates *candidates = selected && select_layers(context, selected, embeddings, error)
                                 ? candidates_new(context->model, error)
                                 : NULL;
    if (candidates) {
        candidates->target = study_options(context->study)->target;
        candidates->effort = study_options(context->study)->effort;
    }
    bool is_noted = false;
    for (size_t i = 0; candidates && i < context->model->layer_count; i++) {
        /* Unless it is named, a table that the target cannot quantize stays out. */
        bool stays_out = !context->arguments->layers.count &&
                         !layer_in_usual_scope(&context->model->layers[i], false) &&
                         target_choices(candidates->target, context->model, i).count == 0;
        if (selected[i] && stays_out && context->arguments->study.embeddings)
            progress_notice(context->progress,
                            "%s cannot load a quantized %s, so it stays as it is",
                            candidates->target->name, context->model->layers[i].name);
        if (!selected[i] || stays_out)
            continue;
        if (!context->arguments->layers.count &&
            target_keeps(context, candidates->target, i, &is_noted))
            continue;
        SchemeList asked =
            choices->count ? *choices : target_choices(candidates->target, context->model, i);
        candidates_offer(candidates, i, &asked);
        for (size_t choice = 0; choice < asked.count; choice++)
            context_count_omissions(context, i, &asked.schemes[choice]);
    }
    free(selected);
    return candidates;
}

static size_t wider(const Model *model, size_t widest, size_t layer) {
    return widest == NO_LAYER || model->layers[layer].columns > model->layers[widest].columns
               ? layer
               : widest;
}

bool context_note_candidates(CommandContext *context, const Candidates *candidates, Error *error) {
    size_t widest = NO_LAYER;
    for (size_t i = 0; i < context->model->layer_count; i++)
        if (candidates->layers[i].choices.count > 0)
            widest = wider(context->model, widest, i);
    return context_note_calibration(context, widest, error);
}

bool context_note_plan(CommandContext *context, const Plan *plan, Error *error) {
    size_t widest = NO_LAYER;
    for (size_t i = 0; i < context->model->layer_count; i++)
        if (ptq_scheme_needs_inputs(&plan->schemes[i]))
            widest = wider(context->model, widest, i);
    return context_note_calibration(context, widest, error);
}
