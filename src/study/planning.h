/* Plans with the study's model and calibration: searched by measurement, read, saved, recorded. */
#pragma once

#include "base/json.h"
#include "eval/evaluate.h"
#include "plan/planner.h"
#include "plan/presets.h"
#include "study/study.h"

/* Long. The cheapest plan on the scored candidate set's frontier whose measured KL is at most
 * `max_kl`. */
Plan *study_plan_for_kl(Study *study, const Candidates *candidates, Spending spending,
                        double max_kl, const Progress *progress, Error *error);

/* What a plan is held to: bits over the candidate set's layers or, if it is above 0, a KL. */
typedef struct {
    double bits, max_kl;
    Spending spending;      /* under a KL */
    double uniform_slack;   /* bits besides, for a uniform plan, whose files need less text */
    const Preset *preset;   /* the baseline, if it suits the target; NULL for the nearest in size */
    const Preset *baseline; /* in its place under any target, and with a run of its own; or NULL */
} PlanGoal;

/* These report their progress as a whole, one after the other. */
#define ACTIVITY_CALIBRATING "calibrating the model"
#define ACTIVITY_CHECKING "checking the plan"
#define ACTIVITY_COMPARING "comparing plans"
#define ACTIVITY_MEASURING "measuring"

/* About as many whole evaluations as study_checked_plan takes. */
enum { CHECK_EVALUATIONS = 7 };

/* Long. The plan of `--effort best`: corrects the scored candidate set by measurement, plans, and
 * takes uniform rounding if that measures better. The plan comes with its KL and a baseline's on
 * the held-out text, and with its findings. */
Plan *study_checked_plan(Study *study, Candidates *candidates, PlanGoal goal, double *gap,
                         const Progress *progress, Error *error);

/* Long. The same for several goals, which share one correction. Fills in plans[count], which the
 * caller frees even after a failure, and gaps[count]. */
bool study_checked_plans(Study *study, Candidates *candidates, const PlanGoal *goals, size_t count,
                         Plan **plans, double *gaps, const Progress *progress, Error *error);

/* Long. Measures each plan and, unless it keeps every layer, its baseline, for its findings. */
bool study_judge_plans(Study *study, const PlanGoal *goals, size_t count, Plan *const *plans,
                       const Progress *progress, Error *error);

/* Long. Evaluates a preset's stock mix, whatever the study's target, and records it as a run of its
 * own, with its name as the note. */
bool study_evaluate_stock(Study *study, const Preset *preset, Evaluation *evaluation,
                          const Progress *progress, Error *error);

/* For a front end whose user changes the effort; only the records depend on it. Later trials go
 * into a new run, while the draft stays one run and takes the effort along. */
bool study_set_trial_effort(Study *study, Effort effort, Error *error);
void study_set_plan_effort(Study *study, Effort effort);

/* Long. Gathers all that rounding under this plan needs, unless that is done in sequence. */
bool study_calibrate_plan(Study *study, const Plan *plan, const Progress *progress, Error *error);

/* Long. Rounds the options' shard of the plan's layers into the cache, and counts them. The economy
 * must keep them. */
bool study_round_shard(Study *study, const Plan *plan, size_t *count, const Progress *progress,
                       Error *error);

/* Short. Records the plan and, unless `path` is NULL, writes it there first. Calls without a path
 * update one run, the draft; a saved plan ends that run. Gives the plan file's object and, in *run,
 * the run's id. The caller drops the object. */
Json *study_keep_plan(Study *study, const Plan *plan, const char *path, int64_t *run,
                      const Progress *progress, Error *error);

/* The hashes of what a plan or a run was made with. One that is empty matches anything. */
typedef struct {
    char model[2 * sizeof(Hash)], calibration[2 * sizeof(Hash)], held_out[2 * sizeof(Hash)];
} PlanOrigin;

/* Each may be NULL. */
PlanOrigin plan_origin(const char *model, const char *calibration, const char *held_out);

/* Whether it was made for this checkpoint, and whether for these calibration tokens. */
bool study_plan_origin(Study *study, const PlanOrigin *origin, bool *same_model, bool *same_tokens,
                       const Progress *progress, Error *error);

/* Gives a notice unless the study's held-out tokens are the origin's. */
bool study_check_held_out(Study *study, const PlanOrigin *origin, const Progress *progress,
                          Error *error);

/* Takes the model and calibration of an entry from history_entry into the options, which then
 * borrow its strings; and the held-out text, if the entry was given a plan's `held_out` object. */
bool study_options_reopen(StudyOptions *options, const Json *entry, Error *error);

/* Takes a plan's `calibration` object into the options, which then borrow its strings. */
bool study_options_inherit(StudyOptions *options, const Json *calibration, Error *error);
