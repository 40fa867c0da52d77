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

VECTORIZED static float largest_magnitude(const float *values, size_t count) {
    float largest = 0;
#pragma omp simd reduction(max : largest)
    for (size_t i = 0; i < count; i++)
        largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    return largest;
}

VECTORIZED static void find_ranges(const float *values, size_t stride, size_t rows, size_t columns,
                                   float *restrict low, float *restrict high) {
    for (size_t c = 0; c < columns; c++)
        low[c] = high[c] = values[c];
    for (size_t r = 1; r < rows; r++)
        for (size_t c = 0; c < columns; c++) {
            float x = values[r * stride + c];
            low[c] = x < low[c] ? x : low[c];
            high[c] = x > high[c] ? x : high[c];
        }
}

/* Only a channel whose peak grows is searched for the row of that peak. */
static void widen_channels(Profile *profile, const float *values, size_t rows, size_t first_row) {
    enum { STRIP = 512 };
    size_t columns = profile->columns;
    bool is_first = profile->rows == 0;
    for (size_t first = 0; first < columns; first += STRIP) {
        size_t count = size_min(STRIP, columns - first);
        float low[STRIP], high[STRIP];
        find_ranges(values + first, columns, rows, count, low, high);
        for (size_t i = 0; i < count; i++) {
            Channel found = {low[i], high[i], first_row}, *channel = &profile->channels[first + i];
            float peak = channel_peak(&found);
            if (is_first || peak > channel_peak(channel))
                for (const float *x = values + first + i; fabsf(*x) < peak; x += columns)
                    found.peak_row++;
            widen_channel(channel, found, is_first);
        }
    }
}

static void add_row_values(Profile *profile, const float *row, size_t number) {
    size_t columns = profile->columns;
    add_powers(profile->power_sums, row, columns);
    for (size_t c = 0; c < columns; c++)
        profile->bins[float_to_bits(row[c]) >> 16]++;
    if (largest_magnitude(row, columns) > outlier_floor(profile))
        for (size_t c = 0; c < columns; c++)
            offer_outlier(profile, (Outlier){number, c, row[c]});
}

void profile_add(Profile *profile, const float *values, size_t rows, size_t first_row) {
    enum { BAND = 32 }; /* rows that are read twice while they are in the cache */
    for (size_t first = 0; first < rows; first += BAND) {
        const float *band = values + first * profile->columns;
        size_t count = size_min(BAND, rows - first);
        widen_channels(profile, band, count, first_row + first);
        for (size_t r = 0; r < count; r++)
            add_row_values(profile, band + r * profile->columns, first_row + first + r);
        profile->rows += count;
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
