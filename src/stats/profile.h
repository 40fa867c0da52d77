/* What a matrix of weights or activations looks like, gathered in one pass. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { PROFILE_BINS = 1 << 16, PROFILE_OUTLIERS = 64 };

typedef struct {
    uint64_t row, column;
    float value;
} Outlier;

typedef struct {
    float low, high;
    uint64_t peak_row; /* where the largest magnitude is */
} Channel;

/* One allocation with no pointers in it: free releases it, and the cache stores it as it is. */
typedef struct {
    uint64_t rows, columns;
    float low, high;
    double power_sums[4];
    /* Counts by a float's top 16 bits. These bins are 0.8% wide at most and need no range in
     * advance, so a histogram of any span can be drawn from them later. */
    uint64_t bins[PROFILE_BINS];
    uint64_t outlier_count;
    Outlier outliers[PROFILE_OUTLIERS]; /* the largest magnitudes, falling */
    Channel channels[];                 /* [columns] */
} Profile;

size_t profile_size(size_t columns);
Profile *profile_new(size_t columns, Error *error);
Profile *profile_copy(const Profile *profile, Error *error);

/* Adds finite values [rows, columns], whose first row is known as `first_row`. */
void profile_add(Profile *profile, const float *values, size_t rows, size_t first_row);
/* Adds another profile with as many columns. */
void profile_merge(Profile *profile, const Profile *other);

static inline float channel_peak(const Channel *channel) {
    return channel->high > -channel->low ? channel->high : -channel->low;
}
