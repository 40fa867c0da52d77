#include <stdlib.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/plan_input.h"
#include "model/fold.h"
#include "report/columns.h"
#include "report/explain.h"
#include "study/evaluation.h"

static Plan *plan_from_options(const Job *job, Error *error) {
    const Arguments *arguments = job->arguments;
    Ladder ladder = {{scheme_keep()}, 1};
    if (arguments->schemes.count && !job_ladder(job, &ladder, error))
        return NULL;
    Menu *menu = job_menu(job, &ladder, false, error);
    Plan *plan = menu ? plan_new(job->model, arguments->study.embeddings, error) : NULL;
    if (plan)
        plan->target = menu->target;
    /* A layer that the user names takes the scheme as it is, or refuses it. */
    for (size_t i = 0; plan && i < job->model->layer_count; i++)
        if (menu->layers[i].ladder.count > 0)
            plan_set(plan, i,
                     arguments->layers.count && !ptq_scheme_is_ggml(ladder.schemes)
                         ? ladder.schemes
                         : menu->layers[i].ladder.schemes);
    free(menu);
    return plan;
}

static void note_simulation(const Job *job, const PtqScheme *schemes, const json_t *figures) {
    size_t simulated = 0, unfolded = 0, example = 0;
    for (size_t i = 0; i < job->model->layer_count; i++) {
        simulated +=
            ptq_scheme_rounds_activations(&schemes[i]) && !ptq_scheme_is_integer(&schemes[i]);
        if (schemes[i].smooth > 0 && !fold_find(job->model, i).step && unfolded++ == 0)
            example = i;
    }
    if (simulated)
        progress_notice(
            job->progress,
            "the scales of %zu layers do not factor out, so they are simulated in float",
            simulated);
    if (unfolded)
        progress_notice(job->progress,
                        "the smoothing of %zu layers, such as %s, cannot be folded into the module "
                        "before; a runtime would have to divide their input itself",
                        unfolded, job->model->layers[example].name);
    if (json_number_value(json_object_get(figures, "headroom_bits")) < 0)
        progress_notice(job->progress, "an INT32 accumulator overflows");
}

static bool evaluate_model(Job *job, Error *error) {
    Plan *plan = job->plan_object ? plan_input_open(job, error) : plan_from_options(job, error);
    json_t *figures = NULL;
    bool ok = plan && job_note_held_out(job, error) && job_note_plan(job, plan, error) &&
              job_forecast(job, &(Workload){.plan = plan}, error) &&
              (figures = study_evaluate(job->study, plan, job->progress, error));
    if (ok)
        note_simulation(job, plan->schemes, figures);
    plan_free(plan);
    if (!ok)
        return false;
    json_t *rows = json_pack("[o]", figures);
    if (!rows || json_object_update(job->result, figures) != 0) {
        ok = error_set(error, "out of memory");
    } else if (!console_print_data(job->console, job->result, evaluation_columns, rows)) {
        job_print_heading(job);
        putchar('\n');
        table_write_fields(stdout, evaluation_columns, figures);
        explain_chain(stdout, json_object_get(figures, "chain"));
    }
    json_decref(rows);
    return ok;
}

bool command_eval(const Arguments *arguments, Console *console, Error *error) {
    if (arguments->plan && arguments->schemes.count)
        return error_usage(error, "choose one of --plan and --scheme");
    if (arguments->schemes.count > 1)
        return error_usage(error, "eval takes one --scheme");
    if (arguments->schemes.count == 0 && (arguments->layers.count || arguments->exceptions.count))
        return error_usage(error, "--layer and --except go with --scheme");
    return job_run(arguments, console, evaluate_model, error);
}
