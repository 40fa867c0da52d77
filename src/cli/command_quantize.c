#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/json.h"
#include "base/memory.h"
#include "cli/budget.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "plan/uniform.h"
#include "report/damage.h"
#include "report/outcome.h"
#include "study/delivery.h"
#include "study/sweep.h"

#define SIZE_MARK "{size}"

/* A smaller model is scored on all its rows in seconds. */
#define LEAST_SAMPLED_WEIGHTS 1e7

/* A file for each size, or just one. */
typedef struct {
    size_t count;
    Delivery deliveries[SIZE_LIST_LIMIT];
    PlanGoal goals[SIZE_LIST_LIMIT];
    Plan *plans[SIZE_LIST_LIMIT];
} Job;

/* The options with this command's defaults come first, so that the work finds the rest. */
typedef struct {
    Arguments arguments;
    Job *job;
} Request;

static bool names_gguf(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".gguf") == 0;
}

static bool check_usage(const Arguments *arguments, Error *error) {
    if (!arguments->output)
        return error_usage(error, "quantize needs -o OUT: a name that ends in .gguf, or a folder");
    if (!budget_check_preset(arguments, error))
        return false;
    if (budget_count(arguments) + (arguments->preset && !budget_count(arguments)) +
            (arguments->schemes.count > 0) + !!arguments->plan >
        1)
        return error_usage(error,
                           "choose one of --size, --bpw, --max-kl, --preset, --scheme and --plan");
    if (arguments->study.shard.count && arguments->study.sequential && !budget_count(arguments) &&
        (arguments->preset || arguments->schemes.count || arguments->plan))
        return error_usage(error, "--sequential rounds each block after the one before it, so "
                                  "without a budget --shard has nothing to split");
    if (arguments->schemes.count > 1)
        return error_usage(error, "quantize takes one --scheme");
    if (arguments->sizes.count > 1 && !strstr(arguments->output, SIZE_MARK))
        return error_usage(error, "several sizes need " SIZE_MARK " in OUT, as in -o 'm-" SIZE_MARK
                                  ".gguf'");
    const Size *sizes = arguments->sizes.sizes;
    for (size_t i = 0; i < arguments->sizes.count; i++)
        for (size_t other = 0; other < i; other++)
            if (strcasecmp(sizes[other].word, sizes[i].word) == 0)
                return error_usage(error, "--size has %s twice", sizes[i].word);
    bool is_gguf = names_gguf(arguments->output);
    const Target *target = arguments->study.target;
    if (option_given(arguments, "--target") &&
        (is_gguf ? target != &target_gguf
                 : target != &target_vllm && target != &target_transformers))
        return error_usage(error,
                           "--target %s does not suit %s: a name that ends in .gguf is for gguf, "
                           "and a folder for vllm or transformers",
                           target->name, arguments->output);
    if (arguments->preset &&
        (is_gguf ? !preset_suits_gguf(arguments->preset) : preset_is_gguf(arguments->preset)))
        return error_usage(error, "--preset %s is for %s", arguments->preset->name,
                           is_gguf ? "a folder, not for a GGUF" : "a GGUF; end OUT in .gguf");
    return true;
}

static void apply_defaults(Arguments *arguments) {
    bool is_gguf = names_gguf(arguments->output);
    if (!option_given(arguments, "--target"))
        arguments->study.target = is_gguf ? &target_gguf : &target_vllm;
    if (!option_given(arguments, "--effort") && !arguments->plan)
        arguments->study.effort = EFFORT_BEST;
    if (!option_given(arguments, "--chat"))
        arguments->study.chat = CHAT_AUTO;
    if (!option_given(arguments, "--precision"))
        arguments->study.precision = precision_fastest();
    if (budget_count(arguments) || arguments->preset || arguments->schemes.count || arguments->plan)
        return;
    const Preset *usual = preset_find(is_gguf ? "Q4_K_M" : "W4A16");
    arguments->sizes = (SizeList){{{.word = usual->name, .preset = usual}}, 1};
}

/* `size` may be NULL. */
static bool fill_in_size(Path *path, const char *pattern, const char *size, Error *error) {
    Path before = {""};
    for (const char *mark; (mark = strstr(pattern, SIZE_MARK));
         pattern = mark + strlen(SIZE_MARK)) {
        if (!size)
            return error_usage(error, SIZE_MARK " in OUT needs --size or --preset");
        if (!path_format(path, error, "%s%.*s%s", before.text, (int)(mark - pattern), pattern,
                         size))
            return false;
        before = *path;
    }
    return path_format(path, error, "%s%s", before.text, pattern);
}

static bool list_deliveries(const Arguments *arguments, Job *job, Error *error) {
    const SizeList *list = &arguments->sizes;
    bool is_gguf = names_gguf(arguments->output);
    const ExportFormat *format = is_gguf ? &format_gguf : &format_compressed_tensors;
    ExportOptions options = {.force = arguments->force,
                             .shard_bytes = (size_t)arguments->shard_size};
    job->count = size_max(1, list->count);
    for (size_t i = 0; i < job->count; i++) {
        Delivery *delivery = &job->deliveries[i];
        *delivery = (Delivery){.format = format, .options = options, .request = arguments->request};
        const char *size = list->count         ? list->sizes[i].word
                           : arguments->preset ? arguments->preset->name
                                               : NULL;
        if (!fill_in_size(&delivery->destination, arguments->output, size, error))
            return false;
    }
    return true;
}

static bool guard_deliveries(const Arguments *arguments, const Job *job, const Json *plan_object,
                             Error *error) {
    for (size_t i = 0; i < job->count; i++)
        if (!delivery_guard(&job->deliveries[i], &arguments->study, arguments->plan, plan_object,
                            error))
            return false;
    return true;
}

/* compressed-tensors has no form for a model with nothing rounded. */
static void fit_format(Delivery *delivery, const Plan *plan) {
    if (delivery->format->is_folder && plan_keeps_all(plan))
        delivery->format = &format_dequantized;
}

/* `sample` is the plan itself or, under a budget, stands for those to come. */
static JobVerdict prepare(CommandContext *context, Job *job, const Candidates *candidates,
                          const Plan *sample, Error *error) {
    const Arguments *arguments = context->arguments;
    bool chooses = budget_count(arguments) > 0;
    Workload workload = {.candidates = chooses ? candidates : NULL,
                         .evaluations = arguments->max_kl > 0 ? SEARCH_EVALUATIONS : 0,
                         .plan = sample,
                         .destination = job->deliveries[0].destination.text,
                         .deliveries = job->count,
                         .is_checked = chooses && budget_is_checked(context)};
    for (size_t i = 0; i < job->count; i++) {
        Delivery *delivery = &job->deliveries[i];
        const Size *size = arguments->sizes.count ? &arguments->sizes.sizes[i] : NULL;
        fit_format(delivery, sample);
        if (!study_check_delivery(context->study, sample, delivery, context->progress, error) ||
            !budget_goal(context, candidates, size,
                         delivery_reserve(delivery, sample, study_options(context->study)),
                         &job->goals[i], &delivery->most_bytes, error))
            return JOB_FAILED;
        double spare = job->goals[i].bits - plan_spent_bits(sample, candidates);
        PlanSize least = plan_size(sample);
        double tensors = least.bytes + (isinf(spare) ? 0 : spare / 8);
        /* A generous budget buys no more than the original holds. */
        double unspent = fmax(tensors - fmax(least.original_bytes, least.bytes), 0);
        workload.output_bytes += (size ? delivery->most_bytes : tensors) - unspent;
        workload.format = delivery->format;
    }
    if (chooses && !study_shorten_probe(context->study, candidates, context->progress, error))
        return JOB_FAILED;
    bool ok = chooses ? context_note_candidates(context, candidates, error)
                      : context_note_plan(context, sample, error);
    ok = ok && context_note_held_out(context, error);
    /* A shard only scores or rounds, but has refused by now what the whole would. */
    workload.destination = arguments->study.shard.count ? NULL : workload.destination;
    return ok ? context_estimate(context, &workload, error) : JOB_FAILED;
}

static void begin_schedule(CommandContext *context, size_t files) {
    const double *seconds = context->estimate.phase_seconds;
    Schedule *schedule = &context->console->schedule;
    *schedule = (Schedule){.began = seconds_now()};
    schedule_add(schedule, budget_count(context->arguments) ? "sweeping" : ACTIVITY_CALIBRATING,
                 seconds[PHASE_SCORING]);
    schedule_add(schedule, ACTIVITY_CHECKING, seconds[PHASE_CHECKING]);
    schedule_add(schedule, ACTIVITY_COMPARING, seconds[PHASE_COMPARING]);
    schedule_add(schedule, ACTIVITY_MEASURING, seconds[PHASE_MEASURING]);
    for (size_t i = 0; i < files; i++)
        schedule_add(schedule, "exporting", seconds[PHASE_EXPORTING] / (double)files);
}

static bool measure_plans(CommandContext *context, Job *job, Candidates *candidates,
                          const Plan *sample, Error *error) {
    double gaps[SIZE_LIST_LIMIT];
    if (budget_count(context->arguments)) {
        if (!budget_choose(context, candidates, job->goals, job->count, job->plans, gaps, error))
            return false;
    } else {
        job->plans[0] = plan_copy(sample, error);
        if (!job->plans[0] ||
            !study_calibrate_plan(context->study, sample, context->progress, error))
            return false;
    }
    /* A checked plan has been judged. */
    return job->plans[0]->findings || study_judge_plans(context->study, job->goals, job->count,
                                                        job->plans, context->progress, error);
}

static bool print_outcomes(CommandContext *context, Json *outcomes, Error *error) {
    size_t count = json_item_count(outcomes);
    if (count == 1 ? !json_put_all(context->result, json_item(outcomes, 0), error)
                   : !json_put(context->result, "files", json_share(outcomes), error))
        return false;
    Json *rows = outcome_rows(outcomes, error);
    if (!rows)
        return false;
    bool ok = true;
    if (!console_print_data(context->console, context->result, outcome_csv_columns, outcomes)) {
        context_print_heading(context);
        putchar('\n');
        table_write_text(stdout, outcome_columns, rows);
        ok = count > 1 || damage_write_text(stdout, json_item(outcomes, 0), DAMAGE_IN_BRIEF, error);
        putchar('\n');
        for (size_t i = 0; i < count; i++) {
            console_line("model card   %s", json_member_text(json_item(outcomes, i), "card", ""));
            console_line("to run it    %s",
                         json_member_text(json_item(outcomes, i), "command", ""));
        }
    }
    json_free(rows);
    return ok;
}

static bool deliver(CommandContext *context, Job *job, Error *error) {
    Json *outcomes = json_new_array();
    bool ok = true;
    for (size_t i = 0; ok && i < job->count; i++) {
        fit_format(&job->deliveries[i], job->plans[i]);
        Json *outcome = study_deliver(context->study, job->plans[i], &job->deliveries[i],
                                      context->progress, error);
        ok = outcome && json_push(outcomes, outcome, error);
    }
    ok = ok && print_outcomes(context, outcomes, error);
    json_free(outcomes);
    return ok;
}

static void count_result(void *count, size_t layer, size_t choice, const Result *result) {
    (void)layer, (void)choice, (void)result;
    ++*(size_t *)count;
}

/* Under a budget it scores candidates for the history; else it rounds layers for the cache. */
static bool run_shard(CommandContext *context, Candidates *candidates, const Plan *plan,
                      Error *error) {
    static const Column columns[] = {
        {.key = "number"}, {.key = "count"}, {.key = "result_count"}, {0}};
    size_t results = 0;
    SweepObserver observer = {count_result, &results};
    bool scores = budget_count(context->arguments) > 0;
    if (!scores && study_options(context->study)->sequential)
        return error_set(error, "%s is calibrated in sequence, so --shard has nothing to split",
                         context->arguments->plan);
    if (!(scores ? study_sweep(context->study, candidates, &observer, context->progress, error)
                 : study_round_shard(context->study, plan, &results, context->progress, error)))
        return false;
    Shard shard = context->arguments->study.shard;
    Json *row =
        JSON_OBJECT({"number", json_integer(shard.number)}, {"count", json_integer(shard.count)},
                    {"result_count", json_integer(results)});
    if (!json_put(context->result, "shard", row, error))
        return false;
    Json *rows = JSON_ARRAY(json_share(row));
    if (!console_print_data(context->console, context->result, columns, rows)) {
        context_print_heading(context);
        console_line("shard        %zu/%zu has %zu %s%s", shard.number, shard.count, results,
                     scores ? "results" : "rounded layers",
                     results ? "" : "; fewer shards would do");
        console_line("next         %s",
                     scores ? "history merge, then this quantize without --shard"
                            : "this quantize without --shard, with the same --cache");
    }
    json_free(rows);
    return true;
}

/* No budget can be met where the format holds none of the blocks' layers rounded. */
static bool check_roundable(const Model *model, const Target *target, Error *error) {
    PtqScheme usual = ptq_scheme_default();
    const char *problem = NULL;
    for (size_t i = 0; i < model->layer_count; i++) {
        if (model->layers[i].role != ROLE_BLOCK)
            continue;
        SchemeList choices = target_choices(target, model, i);
        for (size_t choice = 0; choice < choices.count; choice++)
            if (ptq_scheme_rounds(&choices.schemes[choice]))
                return true;
        problem = target_problem(target, model, i, &usual);
    }
    return !problem || error_set(error,
                                 "%s loads none of this model's layers quantized: %s; end "
                                 "OUT in .gguf for a GGUF",
                                 target->name, problem);
}

static double count_weights(const Model *model) {
    double weights = 0;
    for (size_t i = 0; i < model->layer_count; i++)
        weights += (double)model->layers[i].weight->elements;
    return weights;
}

static bool quantize(CommandContext *context, Error *error) {
    const Arguments *arguments = context->arguments;
    Job *job = ((const Request *)arguments)->job;
    if (!model_check_can_run(context->model, error) || !model_check_has_head(context->model, error))
        return false;
    if (budget_count(arguments) && job->deliveries[0].format->is_folder &&
        !check_roundable(context->model, arguments->study.target, error))
        return false;
    if (context->plan_object && !guard_deliveries(arguments, job, context->plan_object, error))
        return false;
    AUTO_FREE Candidates *candidates = budget_candidates(context, true, error);
    /* Whatever a plan file was made for, this is how its size is counted. */
    if (candidates && arguments->study.target == &target_gguf)
        candidates->target = &target_gguf;
    if (candidates)
        candidates->samples_suffice = count_weights(context->model) > LEAST_SAMPLED_WEIGHTS;
    Plan *sample = candidates ? planner_smallest(candidates, error) : NULL;
    JobVerdict verdict = sample ? prepare(context, job, candidates, sample, error) : JOB_FAILED;
    bool ok = verdict == JOB_DRY_RUN;
    if (verdict == JOB_GO_AHEAD && arguments->study.shard.count) {
        ok = run_shard(context, candidates, sample, error);
    } else if (verdict == JOB_GO_AHEAD) {
        begin_schedule(context, job->count);
        ok = measure_plans(context, job, candidates, sample, error) && deliver(context, job, error);
    }
    for (size_t i = 0; i < job->count; i++)
        plan_free(job->plans[i]);
    plan_free(sample);
    return ok;
}

bool command_quantize(const Arguments *arguments, Console *console, Error *error) {
    if (!check_usage(arguments, error))
        return false;
    AUTO_FREE Job *job = memory_new(1, sizeof *job, error);
    Request request = {*arguments, job};
    apply_defaults(&request.arguments);
    if (!job || !list_deliveries(&request.arguments, job, error))
        return false;
    /* Before the model is downloaded. */
    if (!guard_deliveries(&request.arguments, job, NULL, error))
        return false;
    /* OUT says which kind of file is made, so a record keeps it. */
    if (!json_push(arguments->request, json_text("--output"), error) ||
        !json_push(arguments->request, json_text(arguments->output), error))
        return false;
    request.arguments.output = NULL;
    return context_run(&request.arguments, console, quantize, error);
}
