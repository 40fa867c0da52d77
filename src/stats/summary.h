/* Figures and histograms read from a profile. */
#pragma once

#include "stats/profile.h"

/* A channel is an outlier when its peak is this many times the median channel's. */
#define DEFAULT_OUTLIER_THRESHOLD 6.0

typedef struct {
    double mean, deviation;
    double kurtosis;      /* 3 for a normal distribution; NaN for a constant */
    double peak;          /* the largest magnitude */
    double median_peak;   /* over channels */
    double outlier_ratio; /* peak / median_peak; NaN where that is 0 */
    size_t dead_channels; /* always zero */
} Summary;

bool profile_summarize(const Profile *profile, Summary *summary, Error *error);

size_t profile_channels_above(const Profile *profile, double peak);

/* Fills `top` with the peaks of the strongest channels, falling, and returns how many. */
size_t profile_top_channels(const Profile *profile, Outlier *top, size_t capacity);

/* Fills counts[bins] for equal bins from `low` to `high`, both ends included. A fine bin that
 * straddles an edge is shared between its sides, so counts need not be whole. */
bool profile_histogram(const Profile *profile, double low, double high, double *counts, size_t bins,
                       Error *error);
