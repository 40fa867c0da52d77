/* The layer on a session: loaded, calibrated and rescaled once for many trials. */
#include "study/study_private.h"

#include <stdlib.h>

#include "base/memory.h"
#include "eval/smoothing.h"

static void drop_layer(LayerSession *session) {
    prepared_layer_free(session->rescaled);
    prepared_layer_free(session->prepared);
    free(session->weight_profile);
    sensitivity_close(&session->sensitivity);
    *session = (LayerSession){.calibration = session->calibration, .sequence = session->sequence};
}

void layer_session_close(LayerSession *session) {
    drop_layer(session);
    quantizer_free(session->sequence);
    session->sequence = NULL;
    calibration_close(&session->calibration);
}

Calibration *layer_session_calibration(Study *study, LayerSession *session) {
    if (session == &study->back)
        return &study->calibration;
    session->calibration.stream = study->calibration.stream;
    session->calibration.seed = study->calibration.seed;
    return &session->calibration;
}

static bool load_layer(LayerSession *session, const Model *model, size_t index, Error *error) {
    session->prepared = prepared_layer_open(model, index, error);
    if (!session->prepared)
        return false;
    session->weight_profile = profile_new(model->layers[index].columns, error);
    if (!session->weight_profile)
        return false;
    profile_add(session->weight_profile, session->prepared->values, model->layers[index].rows, 0);
    return profile_summarize(session->weight_profile, &session->weights, error);
}

bool layer_session_open(Study *study, LayerSession *session, size_t index, Error *error) {
    if (session->prepared && session->prepared->index == index)
        return true;
    drop_layer(session);
    bool loaded = load_layer(session, study->model, index, error);
    session->input = session->weights;
    if (!loaded)
        drop_layer(session);
    return loaded;
}

Quantizer *layer_session_quantizer(Study *study, LayerSession *session, const PtqScheme *scheme,
                                   Error *error) {
    const Model *model = study->model;
    bool sequential = study->options.sequential;
    if (session->sequence && (!sequential || ptq_scheme_equal(session->sequence->schemes, scheme)))
        return session->sequence;
    /* Its prepared layer may be calibrated on the quantizer that goes. */
    if (session->sequence) {
        drop_layer(session);
        quantizer_free(session->sequence);
        session->sequence = NULL;
    }
    Plan *uniform = plan_new(model, false, error);
    for (size_t i = 0; uniform && i < model->layer_count; i++)
        uniform->schemes[i] = *scheme;
    if (uniform)
        session->sequence = quantizer_new(layer_session_calibration(study, session),
                                          uniform->schemes, sequential, error);
    plan_free(uniform);
    return session->sequence;
}

static bool calibrate(Study *study, LayerSession *session, size_t layer, Calibration *calibration,
                      const Progress *progress, Error *error) {
    if (session->prepared && session->prepared->index == layer && session->prepared->calibration) {
        if (session->prepared->calibration == calibration)
            return true;
        drop_layer(session);
    }
    if (!layer_session_open(study, session, layer, error) ||
        !prepared_layer_calibrate(session->prepared, calibration, progress, error))
        return false;
    if (!prepared_layer_add_hessian(session->prepared, progress, error)) {
        drop_layer(session);
        return false;
    }
    if (!session->prepared->input)
        return true;
    AUTO_FREE Profile *input = input_profile(session->prepared->input, error);
    return input && profile_summarize(input, &session->input, error);
}

PreparedLayer *layer_session_prepared(Study *study, LayerSession *session, size_t layer,
                                      const PtqScheme *scheme, bool follows_sequence,
                                      const Progress *progress, Error *error) {
    if (!study_need_calibration(study, progress, error))
        return NULL;
    Calibration *calibration = layer_session_calibration(study, session);
    if (follows_sequence && study->options.sequential &&
        !layer_is_table(&study->model->layers[layer])) {
        const Quantizer *quantizer = layer_session_quantizer(study, session, scheme, error);
        if (!quantizer)
            return NULL;
        calibration = quantizer->blocks;
    }
    if (!calibrate(study, session, layer, calibration, progress, error))
        return NULL;
    PreparedLayer *prepared = smoothing_rescale(session->prepared, scheme, &session->rescaled,
                                                &session->rescaling, progress, error);
    return prepared && prepared_layer_add_hessian(prepared, progress, error) ? prepared : NULL;
}
