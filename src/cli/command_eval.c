#include <stdlib.h>

#include "base/json.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "eval/subject.h"
#include "model/fold.h"
#include "report/columns.h"
#include "study/evaluation.h"

static bool assign_scheme(const Job *job, PtqScheme *schemes, Error *error) {
    const WordList *words = &job->arguments->schemes;
    PtqScheme keep = ptq_scheme_default();
    keep.method = PTQ_KEEP;
    PtqScheme chosen = keep;
    if (words->count && !parse_scheme(words->words[0], &chosen, error))
        return false;
    bool *selected = job_select_layers(job, error);
    if (!selected)
        return false;
    for (size_t i = 0; i < job->model->layer_count; i++)
        schemes[i] = !selected[i]                   ? keep
                     : job->arguments->layers.count ? chosen
                                                    : study_fit_scheme(job->model, i, &chosen);
    free(selected);
    return true;
}

static size_t widest_calibrated(const Model *model, const PtqScheme *schemes) {
    size_t widest = NO_LAYER;
    for (size_t i = 0; i < model->layer_count; i++)
        if (scheme_needs_calibration(&schemes[i]) &&
            (widest == NO_LAYER || model->layers[i].columns > model->layers[widest].columns))
            widest = i;
    return widest;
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
    PtqScheme *schemes = memory_new(job->model->layer_count, sizeof *schemes, error);
    json_t *figures = NULL;
    bool ok = schemes && assign_scheme(job, schemes, error) && job_note_held_out(job, error) &&
              job_note_calibration(job, widest_calibrated(job->model, schemes), error) &&
              (figures = study_evaluate(job->study, schemes, job->progress, error));
    if (ok)
        note_simulation(job, schemes, figures);
    free(schemes);
    if (!ok)
        return false;
    json_t *rows = json_pack("[o]", figures);
    if (!rows || json_object_update(job->result, figures) != 0) {
        ok = error_set(error, "out of memory");
    } else if (!console_print_data(job->console, job->result, evaluation_columns, rows)) {
        job_print_heading(job);
        putchar('\n');
        table_write_fields(stdout, evaluation_columns, figures);
    }
    json_decref(rows);
    return ok;
}

bool command_eval(const Arguments *arguments, Console *console, Error *error) {
    if (arguments->schemes.count > 1)
        return error_usage(error, "eval takes one --scheme");
    if (arguments->schemes.count == 0 && (arguments->layers.count || arguments->exceptions.count))
        return error_usage(error, "--layer and --except go with --scheme");
    return job_run(arguments, console, evaluate_model, error);
}
