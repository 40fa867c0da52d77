/* What a run was asked to work with, beside its layers and schemes. Strings are borrowed. */
#pragma once

#include "base/hash.h"
#include "base/text.h"
#include "forward/precision.h"
#include "store/fields.h"

typedef struct {
    const char *model;
    WordList calibration;
    size_t tokens, seq_len; /* 0, like bos and field, for a model that cannot run */
    size_t seed;
    bool sequential;
    const char *bos, *target, *field;
    const char *chat, *chat_date; /* NULL for --chat none */
    const char *precision;        /* the one in force, which may not be the one asked for */
} RunSettings;

/* All but the model and the files. Each is a column of the runs table, and an option of the same
 * name with hyphens. */
extern const StructField run_settings_fields[];

/* What holds without any option; the counts of tokens depend on the text and the model. */
RunSettings run_settings_default(void);

/* The history has absolute paths, where `given` may not. */
bool run_settings_equal(const RunSettings *recorded, const RunSettings *given);
bool same_sources(const WordList *recorded, const WordList *given);

/* The kernels that this machine has for a run of that precision, as a run records them. */
KernelNames run_kernels(const char *precision);

/* Of all that a result depends on, beside its layer and scheme. */
Hash run_settings_identity(const RunSettings *settings, Hash model, Hash calibration_tokens,
                           Hash probe_tokens);
