/* Schemes scored on a sample of one layer's rows. */
#include "study/study_private.h"

#include "base/memory.h"
#include "eval/smoothing.h"
#include "study/sweep.h"

bool study_samples_layer(const Study *study, const Candidates *candidates, size_t layer) {
    const SchemeList *choices = &candidates->layers[layer].choices;
    if (!candidates->samples_suffice || study->options.sequential ||
        !model_has_gradient(study->model, layer))
        return false;
    for (size_t i = 0; i < choices->count; i++)
        if (!row_sample_suits(&choices->schemes[i]))
            return false;
    return true;
}

/* A result's identity still names the whole probe, so no result of all rows may come from this one.
 */
bool study_shorten_probe(Study *study, const Candidates *candidates, const Progress *progress,
                         Error *error) {
    enum { SHORT_PROBE_TOKENS = 4096 };
    for (size_t i = 0; i < study->model->layer_count; i++)
        if (candidates->layers[i].choices.count > 0 && !study_samples_layer(study, candidates, i))
            return true;
    if (!study_need_calibration(study, progress, error))
        return false;
    if (study->probe_is_fitted)
        return true;
    if (!windows_thin(&study->short_probe_windows, &study->probe_windows, SHORT_PROBE_TOKENS,
                      error))
        return false;
    study_open_probe(study, &study->short_probe_windows);
    return true;
}

void sample_session_close(SampleSession *session) {
    prepared_layer_free(session->rescaled);
    prepared_layer_free(session->prepared);
    sensitivity_close(&session->sensitivity);
    row_sample_free(&session->rows);
    *session = (SampleSession){0};
}

static bool open_layer(Study *study, SampleSession *session, size_t layer, const Progress *progress,
                       Error *error) {
    if (session->prepared && session->prepared->index == layer)
        return true;
    sample_session_close(session);
    session->sensitivity.is_fitted = study->probe_is_fitted;
    session->prepared = prepared_layer_open(study->model, layer, error);
    bool ok = session->prepared &&
              prepared_layer_calibrate(session->prepared, &study->calibration, progress, error);
    ok = ok && sensitivity_get(&session->sensitivity, &study->probe, study->options.seed, layer,
                               progress, error);
    ok = ok && row_sample_draw(&session->rows, session->prepared, &session->sensitivity, error);
    if (!ok)
        sample_session_close(session);
    return ok;
}

bool sample_session_score(Study *study, SampleSession *session, size_t index,
                          const PtqScheme *scheme, Result *result, const Progress *progress,
                          Error *error) {
    const Layer *layer = &study->model->layers[index];
    *result = result_of_size(layer, scheme);
    if (!open_layer(study, session, index, progress, error))
        return false;
    PreparedLayer *prepared = smoothing_rescale(session->prepared, scheme, &session->rescaled,
                                                &session->rescaling, progress, error);
    if (!prepared || !row_sample_predict(&session->rows, prepared, &session->sensitivity, scheme,
                                         &result->predicted_kl, progress, error))
        return false;
    result->sampled_rows = session->rows.count;
    text_format(result->diagnosis, sizeof result->diagnosis, "predicted from %zu of %zu rows",
                result->sampled_rows, layer->rows);
    return study_count_routed(study, index, result, progress, error);
}
