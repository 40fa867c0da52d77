#include "study/evaluation.h"

#include <string.h>

#include "base/memory.h"
#include "plan/plan_file.h"
#include "store/rows.h"
#include "study/study_private.h"

/* In sequence, the layers of a part are calibrated as they are in the whole plan. */
static bool evaluate_plan(Study *study, EvaluationRequest request, const Plan *plan,
                          Evaluation *evaluation, const Progress *progress, Error *error) {
    request.quantizer =
        quantizer_new(&study->calibration, plan->schemes, study->options.sequential, error);
    if (!request.quantizer)
        return false;
    request.schemes = request.schemes ? request.schemes : request.quantizer->schemes;
    bool ok = study_round_ahead(study, request.schemes, 1, progress, error) &&
              evaluate(&request, evaluation, progress, error);
    quantizer_free(request.quantizer);
    return ok;
}

static Hash with_schemes(Hash key, const Model *model, const PtqScheme *schemes) {
    char text[PTQ_SCHEME_TEXT];
    for (size_t i = 0; i < model->layer_count; i++)
        key = hash_extend_text(key, "%s", ptq_scheme_format(&schemes[i], text));
    return key;
}

/* `whole` is the plan's schemes, of which `schemes` may be a part. */
static EntryName measurement_name(const Study *study, const Stream *stream,
                                  const PtqScheme *schemes, const PtqScheme *whole) {
    Hash key = with_schemes(study->identity, study->model, schemes);
    if (study->options.sequential)
        key = with_schemes(key, study->model, whole);
    const Windows *windows = stream->windows;
    if (windows->file_count > 1)
        key = hash_extend(key, windows->origins, windows_tokens(windows) * sizeof(TokenOrigin));
    EntryName name;
    text_format(name.text, sizeof name.text, "%s-%s",
                stream == &study->held_out ? "kl" : "check-kl", key.text);
    return name;
}

bool study_prepare_measurements(Study *study, const Stream *stream, const PtqScheme *schemes,
                                size_t count, const Progress *progress, Error *error) {
    size_t layers = study->model->layer_count, lacking = 0;
    AUTO_FREE PtqScheme *wanted = memory_new(count * layers, sizeof *wanted, error);
    if (!wanted || !study_open_history(study, progress, error))
        return false;
    for (const PtqScheme *own = schemes; own < schemes + count * layers; own += layers)
        if (!cache_set_has(&stream->cache_set, measurement_name(study, stream, own, own).text,
                           sizeof(Evaluation)))
            memcpy(wanted + lacking++ * layers, own, layers * sizeof *own);
    return study_round_ahead(study, wanted, lacking, progress, error);
}

bool study_measure_once(Study *study, const Stream *stream, Blob *base_logits, const Plan *plan,
                        const PtqScheme *part, Evaluation *evaluation, const Progress *progress,
                        Error *error) {
    if (!study_open_history(study, progress, error))
        return false;
    EntryName name = measurement_name(study, stream, part ? part : plan->schemes, plan->schemes);
    Blob kept = {0};
    if (cache_set_get(&stream->cache_set, name.text, sizeof *evaluation, &kept)) {
        memcpy(evaluation, kept.data, sizeof *evaluation);
        blob_close(&kept);
        return true;
    }
    EvaluationRequest request = {.held_out = stream,
                                 .schemes = part,
                                 .base_logits = base_logits,
                                 .skips_chain = stream != &study->held_out};
    return evaluate_plan(study, request, plan, evaluation, progress, error) &&
           cache_set_put(&stream->cache_set, name.text, evaluation, sizeof *evaluation, error);
}

static bool prepare_to_evaluate(Study *study, const Plan *plan, const Progress *progress,
                                Error *error) {
    if (!target_check_all(study->options.target, study->model, plan->schemes, error))
        return false;
    return study_need_held_out(study, progress, error) &&
           study_need_calibration(study, progress, error);
}

bool study_score_plan(Study *study, Plan *plan, Evaluation *evaluation, const Progress *progress,
                      Error *error) {
    Blob *base_logits = plan_keeps_all(plan) ? NULL : &study->base_logits;
    if (!prepare_to_evaluate(study, plan, progress, error) ||
        !study_measure_once(study, &study->held_out, base_logits, plan, NULL, evaluation, progress,
                            error))
        return false;
    plan->measured_kl = evaluation->kl;
    return true;
}

bool study_measure_plan(Study *study, Plan *plan, const Progress *progress, Error *error) {
    Evaluation evaluation;
    return study_score_plan(study, plan, &evaluation, progress, error);
}

Json *study_evaluation_row(const Study *study, const Plan *plan, const Evaluation *evaluation,
                           Error *error) {
    const Text *text = &study->held_out_text;
    Json *row = evaluation_to_row(evaluation, false, text->files, &text->windows);
    bool ok = json_put(row, "bits_per_weight", json_figure(plan_size(plan).bits_per_weight), error);
    ok = ok && study_put_damage(study, evaluation, row, error);
    ok = ok && json_put(row, "estimate", json_flag(plan_is_approximate(plan)), error);
    if (ok && json_put(row, "layers", plan_layers_json(plan, false), error))
        return row;
    json_free(row);
    return NULL;
}

static bool record_evaluation(Study *study, const Plan *plan, const Evaluation *evaluation,
                              Run *run, Error *error) {
    Json *figures = study_evaluation_row(study, plan, evaluation, error), *row = json_new_object();
    bool ok = figures && record_detail(study->store, run, "evaluations", figures, error);
    ok = ok && json_put(row, "plan", study_plan_object(study, plan, error), error);
    ok = ok && record_detail(study->store, run, "plans", row, error);
    json_free(figures);
    json_free(row);
    return ok;
}

bool study_evaluate(Study *study, Plan *plan, Evaluation *evaluation, int64_t *run_id,
                    const Progress *progress, Error *error) {
    Run run = {0};
    bool ok = study_describe_run(study, "eval", &run, progress, error);
    ok = ok && prepare_to_evaluate(study, plan, progress, error);
    ok = ok && evaluate_plan(study, (EvaluationRequest){.held_out = &study->held_out}, plan,
                             evaluation, progress, error);
    if (ok)
        plan->measured_kl = evaluation->kl;
    ok = ok && record_evaluation(study, plan, evaluation, &run, error);
    ok = ok && study_note_experts(study, plan->schemes, progress, error);
    json_free(run.row);
    if (run_id)
        *run_id = run.id;
    return ok;
}
