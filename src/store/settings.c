#include "store/settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "build_config.h"
#include "calibrate/windows.h"
#include "eval/prediction.h"
#include "plan/target.h"

#define FIELD(member) FIELD_OF(RunSettings, member)

const StructField run_settings_fields[] = {
    FIELD(tokens), FIELD(seq_len), FIELD(seed),      FIELD(sequential), FIELD(bos), FIELD(target),
    FIELD(field),  FIELD(chat),    FIELD(chat_date), FIELD(precision),  {0}};

RunSettings run_settings_default(void) {
    return (RunSettings){.bos = bos_mode_names[0],
                         .target = target_any.name,
                         .precision = precision_names[PRECISION_F32]};
}

static bool same_source(const char *recorded, const char *given) {
    Path absolute;
    return strcmp(recorded, given) == 0 ||
           (realpath(given, absolute.text) && strcmp(recorded, absolute.text) == 0);
}

bool same_sources(const WordList *recorded, const WordList *given) {
    bool same = recorded->count == given->count;
    for (size_t i = 0; same && i < recorded->count; i++)
        same = same_source(recorded->words[i], given->words[i]);
    return same;
}

bool run_settings_equal(const RunSettings *recorded, const RunSettings *given) {
    for (const StructField *field = run_settings_fields; field->name; field++)
        if (!field_equal(field, recorded, given))
            return false;
    return same_source(recorded->model, given->model) &&
           same_sources(&recorded->calibration, &given->calibration);
}

KernelNames run_kernels(const char *precision) {
    Precision known;
    return precision_parse(precision, &known) ? precision_kernels(known) : (KernelNames){"unknown"};
}

Hash run_settings_identity(const RunSettings *settings, Hash model, Hash calibration_tokens,
                           Hash probe_tokens) {
    return hash_extend_text(model, "%s %zu %d %s %s %d %s", calibration_tokens.text, settings->seed,
                            settings->sequential, PTQLENS_VERSION,
                            run_kernels(settings->precision).text, PREDICTOR_VERSION,
                            probe_tokens.text);
}
