/* What the files of this folder share. */
#pragma once

#include "eval/subject.h"
#include "store/record.h"
#include "study/study.h"

/* Calibration or held-out text; `windows` is empty until it is first needed. */
typedef struct {
    Windows windows;
    TextSummary summary;
    json_t *files; /* absolute paths; none for the bundled text */
} Text;

struct Study {
    StudyOptions options;
    Model *model;
    Path cache_folder;

    /* The rest is made on first use. */
    Hash model_hash;
    Tokenizer *tokenizer;
    Text calibration_text, held_out_text;
    Calibration calibration;
    Stream held_out;
    Subject *subject; /* the layer last tried */
    Store *store;
    Run run;
};

bool study_need_calibration(Study *study, const Progress *progress, Error *error);
bool study_need_held_out(Study *study, const Progress *progress, Error *error);

/* Opens the history and describes a run of this kind, which the caller owns unless it is the
 * study's own. */
bool study_describe_run(Study *study, const char *kind, Run *run, const Progress *progress,
                        Error *error);
