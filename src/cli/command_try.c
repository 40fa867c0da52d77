#include "base/json.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "report/columns.h"

static bool read_schemes(const Job *job, size_t layer, PtqScheme *schemes, Error *error) {
    const WordList *words = &job->arguments->schemes;
    for (size_t i = 0; i < words->count; i++) {
        if (!parse_scheme(words->words[i], &schemes[i], error))
            return false;
        const char *problem = study_scheme_problem(job->model, layer, &schemes[i]);
        if (problem)
            return error_set(error, "%s: %s", job->model->layers[layer].name, problem);
    }
    return true;
}

static bool try_schemes(Job *job, Error *error) {
    size_t layer;
    PtqScheme schemes[WORD_LIST_LIMIT];
    json_t *rows = json_array();
    if (!json_put(job->result, "results", rows, error) ||
        !model_find_layer(job->model, job->arguments->operands.words[1], &layer, error) ||
        !read_schemes(job, layer, schemes, error) || !job_note_calibration(job, layer, error) ||
        !study_open_history(job->study, job->progress, error) ||
        !study_prepare(job->study, layer, job->progress, error))
        return false;
    size_t count = job->arguments->schemes.count;
    for (size_t i = 0; i < count; i++) {
        Trial trial;
        if (!progress_step(job->progress, "quantizing", i, count, error) ||
            !study_try(job->study, layer, &schemes[i], &trial, job->progress, error) ||
            !json_push(rows, result_json(&trial.result), error))
            return false;
        if (trial.result.damping > schemes[i].damp * 1.001)
            progress_notice(job->progress, "%s: H could not be factored until damping rose to %g",
                            trial.result.scheme, trial.result.damping);
    }
    if (!console_print_data(job->console, job->result, result_columns, rows)) {
        job_print_heading(job);
        putchar('\n');
        table_write_text(stdout, result_columns, rows);
    }
    return true;
}

bool command_try(const Arguments *arguments, Console *console, Error *error) {
    if (arguments->schemes.count == 0)
        return error_usage(error, "try needs --scheme, such as --scheme gptq,w4,g64,asym");
    return job_run(arguments, console, try_schemes, error);
}
