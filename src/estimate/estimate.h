/* What a job will take, worked out before it starts, and whether the machine can hold that. */
#pragma once

#include "base/json.h"
#include "export/format.h"
#include "plan/candidates.h"
#include "study/study.h"

#define LONG_JOB_SECONDS 20

/* What does not apply is zero. With nothing set, it is what the TUI does before every layer has a
 * predicted KL. */
typedef struct {
    const Layer *profiled; /* only its weights and input are looked at */
    /* Scored as study_sweep would, less what the history has; or, if `afresh`, as trials. */
    const Candidates *candidates;
    bool afresh;
    size_t measurements; /* of the candidate set's results one by one, at most */
    size_t evaluations;  /* of plans that are yet to be chosen from the candidate set */
    const Plan *plan;    /* evaluated or, with a format, exported */
    const ExportFormat *format;
    const char *destination;
    /* Plans much like `plan`, chosen from `candidates` if there are any, that are each measured
     * beside a baseline and exported. `evaluations` then counts a search's alone. */
    size_t deliveries;
    bool is_checked;
    double output_bytes; /* of them all */
} Workload;

/* The parts of a job with deliveries. */
enum { PHASE_SCORING, PHASE_CHECKING, PHASE_COMPARING, PHASE_MEASURING, PHASE_EXPORTING, PHASES };

/* Bytes, as expected and as a lower bound. */
typedef struct {
    double expected, least;
} Need;

typedef struct {
    Need memory; /* anonymous, at the peak; mapped weights and cache entries can be paged out */
    Need cache;  /* added to what is there */
    Need output;
    Need largest_file; /* in the cache */
    double seconds;
    double first_block_seconds; /* of the calibration; 0 if it has nothing to do */
    double phase_seconds[PHASES];
} JobEstimate;

/* Reads the texts and hashes the checkpoint, but runs no text through the model and creates no
 * history. */
bool study_estimate(Study *study, const Workload *workload, JobEstimate *estimate,
                    const Progress *progress, Error *error);

/* Chooses what the job leaves out and what it keeps in the cache, and estimates it under that. */
bool study_plan_job(Study *study, const Workload *workload, JobEstimate *estimate,
                    const Progress *progress, Error *error);

/* Fails where a lower bound cannot be met, and gives a notice where only the expected need cannot.
 * `destination` may be NULL. */
bool study_check_room(const Study *study, const JobEstimate *estimate, const char *destination,
                      const Progress *progress, Error *error);

/* Once, before the TUI's first calibration: tells what it will take, or refuses it. */
bool study_advise_calibration(Study *study, const Progress *progress, Error *error);

/* "about 12 min, 3.1 GB of memory and 9.4 GB more in the cache". Returns `out`. */
char *estimate_text(const JobEstimate *estimate, char *out, size_t capacity);
Json *estimate_json(const JobEstimate *estimate);

/* What to do about a BLAS that leaves much of the CPU unused; NULL if it does not. */
char *blas_advice(char *out, size_t capacity);
