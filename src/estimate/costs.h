/* What the pieces of a job cost, from the model's shapes. Bytes are exact where they may refuse a
 * job; operations give only a first guess at its time, which pace.h corrects. */
#pragma once

#include "calibrate/calibration.h"
#include "estimate/estimate.h"

typedef struct {
    JobEstimate estimate; /* without its seconds */
    double operations;
    double largest_entry;
    double first_block; /* operations to calibrate the first block that lacks it */
    double bf16_time;   /* of a block's work in BF16, as a share of that in F32 */
    /* Under a lean economy the cache holds only the largest block's matrices. */
    double block_matrices[BLOCK_LIMIT + 2], most_matrices;
    bool tentative; /* while set, pieces may turn out not to be needed, so they bound nothing */
} Costs;

/* One piece of a job. What does not apply is zero. */
typedef struct {
    double operations;     /* of a matmul, or their equal in time */
    double floats, spare;  /* in memory at once: for certain, and probably besides */
    double entry, scratch; /* bytes of the cache: one file for certain, and probably besides */
    double output;         /* bytes */
} Work;

void cost_add(Costs *costs, Work work);

/* Gathers the inputs of the `wanted` layers that the cache lacks, and brings the text as far as
 * stage `reach`. Gives whether any input was lacking. */
bool cost_calibration(Costs *costs, const Calibration *calibration, const bool *wanted,
                      size_t reach);

/* The text through every stage, as far as the cache lacks its states. */
void cost_states(Costs *costs, const Stream *stream);

/* The text through every stage, `times` over, keeping nothing. */
void cost_forward(Costs *costs, const Stream *stream, double times);

/* The backward pass, from the head to stage `last`. It also records the experts' input and routing,
 * unless the stream is calibrated on. It gathers sums[stages] floats of curvature or, if that is
 * NULL, the predictor's samples. */
void cost_backward(Costs *costs, const Stream *stream, size_t last, bool is_calibrated,
                   const double *sums);

/* What `fisher` and `coupled` need of one layer, beside the backward pass. Gives whether the cache
 * lacks any of it, and adds those floats to its stage in `sums`. */
bool cost_curvature(Costs *costs, const Calibration *calibration, size_t layer, unsigned needs,
                    double *sums);

/* The same once more, for all the blocks under `schemes`, as a lean economy must; and their H. */
void cost_curvature_again(Costs *costs, const Calibration *calibration, const PtqScheme *schemes,
                          double times);
void cost_hessians_again(Costs *costs, const Calibration *calibration);

void cost_profile(Costs *costs, const Layer *layer);

/* One layer under one scheme, with its errors and predicted KL. */
void cost_scoring(Costs *costs, const Calibration *calibration, size_t layer,
                  const PtqScheme *scheme, bool is_first);

/* The same from a sample of its rows. */
void cost_sampling(Costs *costs, const Calibration *calibration, size_t layer,
                   const PtqScheme *scheme, bool is_first);

/* Of `bytes` of rounded layers, the cache takes the share that the economy keeps. */
void cost_keeping_rounded(Costs *costs, const Calibration *calibration, const PtqScheme *schemes,
                          double bytes);
/* Reads those `times` over, and rounds the others again. */
void cost_recalling_rounded(Costs *costs, const Calibration *calibration, const PtqScheme *schemes,
                            double times);

/* Quantizes a stage at a time under `schemes`, by layer, `times` over. */
void cost_changes(Costs *costs, const Calibration *calibration, const PtqScheme *schemes,
                  double times);

/* The original model on the held-out text, and changed ones for `passes` through all the stages and
 * `heads` through the head. The original's logits may be kept on disk. */
void cost_comparison(Costs *costs, const Stream *held_out, double passes, double heads,
                     bool keeps_logits);

/* The original model on some of the probe's tokens, on which plans are checked. */
void cost_check(Costs *costs, const Stream *probe, size_t tokens);

/* Operations a second on the threads in use. It takes a few milliseconds, and is timed by the
 * thread's own clock, so it tells what the machine would do if it were otherwise idle. */
bool measure_rate(Precision precision, double *rate, Error *error);
