#include "stats/profile.h"

#include <math.h>

#include "base/memory.h"
#include "base/vector.h"

size_t profile_size(size_t columns) {
    return sizeof(Profile) + columns * sizeof(Channel);
}

Profile *profile_new(size_t columns, Error *error) {
    Profile *profile = memory_new(1, profile_size(columns), error);
    if (profile)
        profile->columns = columns;
    return profile;
}

Profile *profile_copy(const Profile *profile, Error *error) {
    Profile *copy = profile_new(profile->columns, error);
    return copy ? memcpy(copy, profile, profile_size(profile->columns)) : NULL;
}

/* The magnitude that a value must exceed to be listed. */
static float outlier_floor(const Profile *profile) {
    if (profile->outlier_count < PROFILE_OUTLIERS)
        return 0;
    return fabsf(profile->outliers[PROFILE_OUTLIERS - 1].value);
}

static void offer_outlier(Profile *profile, Outlier outlier) {
    if (fabsf(outlier.value) <= outlier_floor(profile))
        return;
    if (profile->outlier_count < PROFILE_OUTLIERS)
        profile->outlier_count++;
    size_t place = profile->outlier_count - 1;
    for (; place > 0 && fabsf(profile->outliers[place - 1].value) < fabsf(outlier.value); place--)
        profile->outliers[place] = profile->outliers[place - 1];
    /* Field by field, so that the padding stays zero in the cache. */
    profile->outliers[place].row = outlier.row;
    profile->outliers[place].column = outlier.column;
    profile->outliers[place].value = outlier.value;
}

static void widen_channel(Channel *channel, Channel other, bool is_first) {
    if (is_first || channel_peak(&other) > channel_peak(channel))
        channel->peak_row = other.peak_row;
    if (is_first || other.low < channel->low)
        channel->low = other.low;
    if (is_first || other.high > channel->high)
        channel->high = other.high;
}

VECTORIZED static void add_powers(double *sums, const float *values, size_t count) {
    double first = 0, second = 0, third = 0, fourth = 0;
#pragma omp simd reduction(+ : first, second, third, fourth)
    for (size_t i = 0; i < count; i++) {
        double x = values[i], square = x * x;
        first += x;
        second += square;
        third += square * x;
        fourth += square * square;
    }
    sums[0] += first;
    sums[1] += second;
    sums[2] += third;
    sums[3] += fourth;
}

static void update_range(Profile *profile) {
    profile->low = profile->channels[0].low;
    profile->high = profile->channels[0].high;
    for (size_t c = 1; c < profile->columns; c++) {
        profile->low = fminf(profile->low, profile->channels[c].low);
        profile->high = fmaxf(profile->high, profile->channels[c].high);
    }
}

void profile_add(Profile *profile, const float *values, size_t rows, size_t first_row) {
    size_t columns = profile->columns;
    for (size_t r = 0; r < rows; r++, profile->rows++) {
        const float *row = values + r * columns;
        add_powers(profile->power_sums, row, columns);
        bool is_first = profile->rows == 0;
        float floor = outlier_floor(profile);
        for (size_t c = 0; c < columns; c++) {
            float x = row[c];
            Channel *channel = &profile->channels[c];
            profile->bins[float_to_bits(x) >> 16]++;
            if (is_first || x < channel->low || x > channel->high)
                widen_channel(channel, (Channel){x, x, first_row + r}, is_first);
            if (fabsf(x) > floor)
                offer_outlier(profile, (Outlier){first_row + r, c, x});
        }
    }
    update_range(profile);
}

void profile_merge(Profile *profile, const Profile *other) {
    if (other->rows == 0)
        return;
    for (size_t i = 0; i < COUNT_OF(profile->power_sums); i++)
        profile->power_sums[i] += other->power_sums[i];
    for (size_t i = 0; i < PROFILE_BINS; i++)
        profile->bins[i] += other->bins[i];
    for (size_t i = 0; i < other->outlier_count; i++)
        offer_outlier(profile, other->outliers[i]);
    for (size_t c = 0; c < profile->columns; c++)
        widen_channel(&profile->channels[c], other->channels[c], profile->rows == 0);
    profile->rows += other->rows;
    update_range(profile);
}
