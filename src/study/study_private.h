/* What the files of this folder share. */
#pragma once

#include "calibrate/sensitivity.h"
#include "eval/evaluate.h"
#include "eval/measure.h"
#include "eval/quantizer.h"
#include "eval/row_sample.h"
#include "plan/candidates.h"
#include "stats/summary.h"
#include "store/record.h"
#include "store/rows.h"
#include "study/study.h"

/* Calibration or held-out text; `windows` is empty until it is first needed. */
typedef struct {
    Windows windows;
    TextSummary summary;
    size_t seq_len; /* as asked for; a short text has a shorter window */
    Json *files;    /* absolute paths; none for the bundled text */
} Text;

/* What one role changes as it works: the layer last loaded, and what speeds up its next trial. */
typedef struct {
    Calibration calibration; /* with this role's recent input; see layer_session_calibration */
    PreparedLayer *prepared;
    Profile *weight_profile;
    Summary weights, input; /* the latter is the weights' until an input is known */
    Sensitivity sensitivity;
    PreparedLayer *rescaled; /* by the `smooth` or `awq` of `rescaling` */
    PtqScheme rescaling;
    Quantizer *sequence; /* with --sequential: the blocks under the scheme last tried */
} LayerSession;

/* The same for scoring by a sample of rows, which needs neither profiles nor, mostly, H. It starts
 * zeroed. */
typedef struct {
    PreparedLayer *prepared, *rescaled;
    PtqScheme rescaling;
    Sensitivity sensitivity;
    RowSample rows;
} SampleSession;

typedef struct {
    size_t tokens;
    bool is_counted;
    bool is_unreached; /* and some work rests on it */
} ExpertLoad;

struct Study {
    StudyOptions options;
    Model *model;
    Path cache_folder;

    /* The rest is made on first use. */
    Hash model_hash;
    Chat *chat; /* NULL where messages are read as plain text */
    bool has_noted_chat;
    Tokenizer *tokenizer;
    Text calibration_text, held_out_text;
    Calibration calibration; /* of work on the whole model; short calls only read its stream */
    Stream held_out;
    /* The windows that predictions are made on. They take no part in rounding, unless there is no
     * other text. A layer file has only its calibration. */
    Windows probe_windows;
    Stream probe;
    bool probe_is_fitted;
    Windows short_probe_windows; /* that `probe` runs on instead, after study_shorten_probe */
    /* `front` and `run` belong to short calls; `back` and `sweep_run` to the long ones that yield.
     */
    LayerSession front, back;
    Blob base_logits;
    Store *store;
    Hash identity; /* of all that a result depends on, beside its layer and scheme */
    Run run, sweep_run, plan_run;
    Effort trial_effort, plan_effort; /* as `run` records it, and as the runs of plans do */
    bool advised;
    ExpertLoad *loads; /* [stages, experts] */
    size_t unreached_told;
};

/* A layer file has no blocks to take in sequence. */
static inline bool study_is_sequential(const Study *study) {
    return study->options.sequential && model_can_run(study->model);
}

/* Refuses standard input where it would be read twice. */
bool study_check_texts(const StudyOptions *options, Error *error);

bool study_need_calibration(Study *study, const Progress *progress, Error *error);
bool study_need_held_out(Study *study, const Progress *progress, Error *error);

/* A stream of other windows, which must outlive it, after study_need_calibration. One that a KL is
 * measured on is F32. */
Stream study_stream(const Study *study, const Windows *windows, Precision precision,
                    const char *text_name, const char *activity);

/* Once the calibration stream is open. */
void study_open_probe(Study *study, const Windows *windows);

/* Opens the history and describes a run of this kind, which the caller owns unless it is the
 * study's own. */
bool study_describe_run(Study *study, const char *kind, Run *run, const Progress *progress,
                        Error *error);

/* The session's view of the unquantized model's inputs, after study_need_calibration. */
Calibration *layer_session_calibration(Study *study, LayerSession *session);

/* Turns the session to a layer. */
bool layer_session_open(Study *study, LayerSession *session, size_t layer, Error *error);
void layer_session_close(LayerSession *session);

/* The layer, calibrated and rescaled as the scheme says; valid until the session's next use. With
 * --sequential and `follows_sequence`, the blocks before it are quantized under that scheme. */
PreparedLayer *layer_session_prepared(Study *study, LayerSession *session, size_t layer,
                                      const PtqScheme *scheme, bool follows_sequence,
                                      const Progress *progress, Error *error);

/* The quantizer whose calibration serves a trial of this scheme. */
Quantizer *layer_session_quantizer(Study *study, LayerSession *session, const PtqScheme *scheme,
                                   Error *error);

/* Loads the open layer's sensitivity, once the backward pass has reached it. */
bool layer_session_attach_sensitivity(Study *study, LayerSession *session, size_t layer,
                                      const Progress *progress, Error *error);

/* Unless it may calibrate, a layer that is not ready gets an incomplete trial of its weights. */
bool layer_session_probe(Study *study, LayerSession *session, size_t layer, const PtqScheme *scheme,
                         bool may_calibrate, Trial *trial, const Progress *progress, Error *error);

/* Short. Fills in the errors and the predicted KL of a ready layer's weights, as measure_weights
 * takes them. */
bool study_score_weights(Study *study, QuantizedLayer *quantized, const float *head, Result *result,
                         const Progress *progress, Error *error);

/* A result that names its layer and scheme, and has only their size. */
Result result_of_size(const Layer *layer, const PtqScheme *scheme);

/* Fills in expert_tokens, for an expert. */
bool study_count_routed(Study *study, size_t layer, Result *result, const Progress *progress,
                        Error *error);

/* Whether a sweep of these candidates scores the layer by a sample of its rows. */
bool study_samples_layer(const Study *study, const Candidates *candidates, size_t layer);

/* Long. A result with its size and its predicted KL alone. */
bool sample_session_score(Study *study, SampleSession *session, size_t layer,
                          const PtqScheme *scheme, Result *result, const Progress *progress,
                          Error *error);
void sample_session_close(SampleSession *session);

/* For the streams that are open, and those to come. */
void study_set_economy(Study *study, Economy economy);

/* Under a lean economy, waits until no other program is removing this calibration's matrices. */
bool study_take_turn(Study *study, CacheLock *lock, const Progress *progress, Error *error);

/* Long, under a lean economy; else it does nothing. Rounds the blocks under each of
 * schemes[count, layers] in one backward pass, so that the work to come finds them in the cache. */
bool study_round_ahead(Study *study, const PtqScheme *schemes, size_t count,
                       const Progress *progress, Error *error);

static inline bool blames_activations(const Result *result) {
    return result->from_activations > result->from_weights;
}

/* Writes the part of a diagnosis that needs no further trial, just after the trial itself. */
bool layer_session_state_facts(const LayerSession *session, Trial *trial, Error *error);

/* The notice counts the experts that were marked, and comes again only when they are more. */
void study_mark_unreached(Study *study, size_t layer);
void study_note_unreached(Study *study, const Progress *progress);

/* In the study's own run. */
bool study_record(Study *study, Result *result, const Progress *progress, Error *error);

/* Records a written export in the run, and fills in the summary's path and run. */
bool study_record_export(Study *study, Run *run, const Json *plan_object, const char *path,
                         ExportSummary *summary, Error *error);

/* The model as the user named it, with a path made absolute. */
Json *study_model_source(const Study *study);

/* Evaluates a plan on these windows, or with `part`, by layer, just some of its schemes. The
 * figures stay in the cache, so that neither a later step nor a run after a kill measures again. */
bool study_measure_once(Study *study, const Stream *stream, Blob *base_logits, const Plan *plan,
                        const PtqScheme *part, Evaluation *evaluation, const Progress *progress,
                        Error *error);

/* Long. study_round_ahead for those of the schemes that are yet to be measured on these windows. */
bool study_prepare_measurements(Study *study, const Stream *stream, const PtqScheme *schemes,
                                size_t count, const Progress *progress, Error *error);

/* As a plan file holds it, once the calibration text is in hand. The caller drops it. */
Json *study_plan_object(const Study *study, const Plan *plan, Error *error);
