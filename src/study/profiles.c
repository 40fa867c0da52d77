/* Profiles of one layer's weights and activations. */
#include "study/study_private.h"

#include <stdlib.h>

#include "base/memory.h"
#include "study/inspect.h"

static Profile *profile_weights(const Subject *subject, Error *error) {
    Profile *profile = subject ? profile_new(subject->layer->columns, error) : NULL;
    if (profile)
        profile_add(profile, subject->values, subject->layer->rows, 0);
    return profile;
}

Profile *study_weight_profile(Study *study, size_t layer, const Progress *progress, Error *error) {
    return bench_open(study, &study->front, layer, error) && progress_poll(progress, error)
               ? profile_copy(study->front.weight_profile, error)
               : NULL;
}

Profile *study_smoothed_weights(Study *study, size_t layer, double alpha, const Progress *progress,
                                Error *error) {
    return profile_weights(bench_subject(study, &study->front, layer, NULL, alpha, progress, error),
                           error);
}

Profile *study_input_profile(Study *study, size_t layer, const Progress *progress, Error *error) {
    Input *input = calibration_input(&study->calibration, layer, progress, error);
    Profile *profile = input ? input_profile(input, error) : NULL;
    input_release(input);
    return profile;
}

static bool add_tokens(Profile *profile, Subject *subject, TokenPart part, const Progress *progress,
                       Error *error) {
    enum { POLL_TOKENS = 512 };
    size_t columns = subject->layer->columns, length = subject->calibration->stream.windows->length;
    size_t tokens = calibration_tokens(subject->calibration, subject->index);
    float *owned, *row = NULL;
    const float *x = subject_activations(subject, &owned, progress, error);
    bool ok = x && (row = memory_floats(columns, 1, error));
    for (size_t t = 0; ok && t < tokens; t++) {
        bool is_first = length > 0 && t % length == 0;
        if (part != TOKENS_ALL && is_first != (part == TOKENS_FIRST))
            continue;
        for (size_t c = 0; c < columns; c++)
            row[c] = x[t * columns + c] / (subject->divisors ? subject->divisors[c] : 1);
        profile_add(profile, row, 1, t);
        ok = t % POLL_TOKENS != 1 || progress_poll(progress, error);
    }
    free(owned);
    free(row);
    return ok;
}

Profile *study_activations(Study *study, size_t layer, double alpha, TokenPart part,
                           const Progress *progress, Error *error) {
    Subject *subject = bench_subject(study, &study->front, layer, NULL, alpha, progress, error);
    if (!subject)
        return NULL;
    const Input *input = subject->input;
    bool is_table = layer_is_table(subject->layer);
    if (!input && !is_table) {
        error_set(error, "%s: its input is not known", subject->layer->name);
        return NULL;
    }
    if (!is_table && alpha == 0)
        return part == TOKENS_ALL
                   ? input_profile(input, error)
                   : profile_copy(part == TOKENS_FIRST ? input->first : input->rest, error);
    Profile *profile = profile_new(subject->layer->columns, error);
    if (profile && add_tokens(profile, subject, part, progress, error))
        return profile;
    free(profile);
    return NULL;
}

HeatMap *study_weight_map(Study *study, size_t index, const PtqScheme *scheme,
                          const Progress *progress, Error *error) {
    const Subject *subject =
        bench_subject(study, &study->front, index, scheme, scheme->smooth, progress, error);
    HeatMap *map = subject ? memory_new(1, sizeof *map, error) : NULL;
    if (!map)
        return NULL;
    const Layer *layer = subject->layer;
    heat_map_begin(map, layer);
    for (size_t row = 0; row < layer->rows; row++)
        heat_map_add_row(map, layer, row, subject->values + row * layer->columns);
    return map;
}
