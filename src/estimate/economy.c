#include "estimate/economy.h"

#include "study/study_private.h"

/* Fisher's H stands in for the plain one, and a scale search needs only a diagonal. */
static bool rounds_by_hessian(const Model *model, size_t layer, const PtqScheme *scheme) {
    return model->layers[layer].role == ROLE_BLOCK && ptq_scheme_needs_factor(scheme) &&
           !(scheme->fisher && model_has_curvature(model, layer));
}

static bool candidates_need_hessians(const Study *study, const Candidates *candidates) {
    for (size_t i = 0; i < study->model->layer_count; i++) {
        const SchemeList *choices = &candidates->layers[i].choices;
        for (size_t choice = 0; choice < choices->count; choice++)
            if (!study_samples_layer(study, candidates, i) ||
                rounds_by_hessian(study->model, i, &choices->schemes[choice]))
                return true;
    }
    return false;
}

bool workload_needs_hessians(const Study *study, const Workload *workload) {
    const Plan *plan = workload->plan;
    if (!plan || study->options.sequential || (workload->format && workload->format->wants_results))
        return true;
    /* Only a GGUF has a baseline that is not plain GPTQ. */
    if (workload->deliveries && plan->target != &target_gguf)
        return true;
    if (workload->candidates)
        return candidates_need_hessians(study, workload->candidates);
    for (size_t i = 0; i < study->model->layer_count; i++)
        if (rounds_by_hessian(study->model, i, &plan->schemes[i]))
            return true;
    return false;
}

/* Gradients and rounded activations go back to a block's input, where H alone does not. */
static bool uses_states_once(const Study *study, const Workload *workload) {
    const Candidates *candidates = workload->candidates;
    if (!candidates || workload->afresh || study->options.sequential || study->probe_is_fitted)
        return false;
    for (size_t i = 0; i < study->model->layer_count; i++) {
        const SchemeList *choices = &candidates->layers[i].choices;
        for (size_t choice = 0; choice < choices->count; choice++)
            if (ptq_scheme_needs_gradients(&choices->schemes[choice]) ||
                ptq_scheme_rounds_activations(&choices->schemes[choice]))
                return false;
    }
    return true;
}

Economy workload_economy(const Study *study, const Workload *workload) {
    return (Economy){.defers_hessians = !workload_needs_hessians(study, workload),
                     .keeps_rounded = workload->deliveries || workload->evaluations,
                     .thins_states = uses_states_once(study, workload) &&
                                     stream_is_bulky(&study->calibration.stream)};
}
