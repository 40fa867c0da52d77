/* What the files of this folder share. */
#pragma once

#include "eval/measure.h"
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
    Subject *subject;        /* the layer last looked at */
    Profile *weight_profile; /* of that */
    Subject *smoothed;       /* and that under the smoothing last tried */
    double alpha;
    Store *store;
    Run run;
};

bool study_need_calibration(Study *study, const Progress *progress, Error *error);
bool study_need_held_out(Study *study, const Progress *progress, Error *error);

/* Opens the history and describes a run of this kind, which the caller owns unless it is the
 * study's own. */
bool study_describe_run(Study *study, const char *kind, Run *run, const Progress *progress,
                        Error *error);

/* What these give stays valid until the study turns to another layer, or another α. */
Subject *study_open_subject(Study *study, size_t layer, Error *error);
Subject *study_calibrated_subject(Study *study, size_t layer, double alpha,
                                  const Progress *progress, Error *error);
const Profile *study_kept_weight_profile(Study *study, size_t layer, Error *error);
void study_drop_subject(Study *study);

/* Writes the part of a diagnosis that needs no further trial, just after the trial itself. */
bool study_state_facts(Study *study, Trial *trial, Error *error);

/* In the study's own run. */
bool study_record(Study *study, Result *result, const Progress *progress, Error *error);
