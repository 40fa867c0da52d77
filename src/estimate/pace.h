/* Corrects a job's estimated time from the pace of its first block, and once more if an activity
 * far outlasts that. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    double estimated, began; /* seconds; nothing is corrected while `estimated` is 0 */
    double block_estimated;  /* seconds for the first block to calibrate; 0 once it is done */
    double block_began, block_number;
    char activity[64];
    double first_done, since; /* where the activity's clock started, and when; 0 until then */
} Pace;

/* Takes a progress report. Gives the factor on the estimate when the first block has just been
 * calibrated, and else 0. */
double pace_of_first_block(Pace *pace, const char *activity, double done, double now);

/* Takes a progress report. Gives `line` if the activity will far outlast the estimate, or NULL. */
char *pace_correct(Pace *pace, const char *activity, double done, double total, double now,
                   char *line, size_t capacity);

/* "12 min". Returns `out`. */
char *duration_text(double seconds, char *out, size_t capacity);
