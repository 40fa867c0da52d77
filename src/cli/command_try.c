#include <stdlib.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "report/columns.h"
#include "report/explain.h"
#include "study/inspect.h"
#include "study/sweep.h"

static bool read_schemes(const Job *job, size_t layer, PtqScheme *schemes, Error *error) {
    const WordList *words = &job->arguments->schemes;
    for (size_t i = 0; i < words->count; i++) {
        PtqScheme asked;
        if (!scheme_parse(&asked, words->words[i], error))
            return false;
        schemes[i] = scheme_as_stored(job->model, layer, &asked);
        if (!ptq_scheme_equal(&asked, &schemes[i]))
            progress_notice(job->progress,
                            "%s does not divide rows of %zu; trying llama.cpp's fallback",
                            words->words[i], job->model->layers[layer].columns);
        if (!target_check(job->arguments->study.target, job->model, layer, &schemes[i], error))
            return false;
    }
    return true;
}

static bool add_worst_tokens(Job *job, size_t layer, const PtqScheme *scheme, json_t *result,
                             Error *error) {
    enum { LISTED = 10 };
    LayerRole role = job->model->layers[layer].role;
    if (role != ROLE_TOKENS && role != ROLE_HEAD)
        return true;
    ErrorDetail *detail = study_error_detail(job->study, layer, scheme, job->progress, error);
    bool ok = detail && json_put(result, "worst_tokens", json_array(), error);
    for (size_t i = 0; ok && i < LISTED && i < detail->worst_count && detail->worst[i].share > 0;
         i++) {
        const WorstRow *worst = &detail->worst[i];
        ok = json_push(json_object_get(result, "worst_tokens"),
                       json_pack("{sI so sf}", "id", (json_int_t)worst->row, "text",
                                 json_text(worst->text), "share", worst->share),
                       error);
    }
    free(detail);
    return ok;
}

static bool add_result(Job *job, size_t layer, Result *result, json_t *rows, Error *error) {
    json_t *measured = NULL;
    bool ok = (!job->arguments->measure ||
               (measured = study_measure(job->study, layer, result, job->progress, error))) &&
              json_push(rows, result_json(result), error) &&
              (!measured || json_put(json_array_get(rows, json_array_size(rows) - 1), "chain",
                                     json_incref(json_object_get(measured, "chain")), error));
    json_decref(measured);
    return ok;
}

/* Schemes beyond a ladder's length are left out. */
static bool forecast_trials(Job *job, size_t layer, const PtqScheme *schemes, Error *error) {
    Menu *menu = menu_new(job->model, error);
    for (size_t i = 0; menu && i < job->arguments->schemes.count; i++)
        ladder_add(&menu->layers[layer].ladder, &schemes[i]);
    Workload workload = {
        .menu = menu, .afresh = true, .measurements = job->arguments->measure ? SIZE_MAX : 0};
    bool ok = menu && job_forecast(job, &workload, error);
    free(menu);
    return ok;
}

static bool try_schemes(Job *job, Error *error) {
    size_t layer;
    PtqScheme schemes[WORD_LIST_LIMIT];
    json_t *rows = json_array();
    if (!json_put(job->result, "results", rows, error) ||
        !model_find_layer(job->model, job->arguments->operands.words[1], &layer, error) ||
        !read_schemes(job, layer, schemes, error) || !job_note_calibration(job, layer, error) ||
        (job->arguments->measure && !job_note_held_out(job, error)) ||
        !forecast_trials(job, layer, schemes, error) ||
        !study_open_history(job->study, job->progress, error) ||
        !study_prepare(job->study, layer, job->progress, error) ||
        !study_trace(job->study, layer, job->progress, error))
        return false;
    size_t count = job->arguments->schemes.count;
    for (size_t i = 0; i < count; i++) {
        Trial trial;
        if (!progress_step(job->progress, "quantizing", i, count, error) ||
            !study_try(job->study, layer, &schemes[i], &trial, job->progress, error) ||
            !study_diagnose(job->study, layer, &trial, NULL, job->progress, error) ||
            !add_result(job, layer, &trial.result, rows, error) ||
            !add_worst_tokens(job, layer, &schemes[i], json_array_get(rows, i), error))
            return false;
        if (trial.result.damping > schemes[i].damp * 1.001)
            progress_notice(job->progress, "%s: H could not be factored until damping rose to %g",
                            trial.result.scheme, trial.result.damping);
    }
    if (!console_print_data(job->console, job->result, result_columns, rows)) {
        job_print_heading(job);
        putchar('\n');
        table_write_text(stdout, result_columns, rows);
        explain_results(stdout, rows);
    }
    return true;
}

bool command_try(const Arguments *arguments, Console *console, Error *error) {
    if (arguments->schemes.count == 0)
        return error_usage(error, "try needs --scheme, such as --scheme gptq,w4,g64,asym");
    return job_run(arguments, console, try_schemes, error);
}
