#include "stats/summary.h"

#include <gsl/gsl_histogram.h>
#include <gsl/gsl_statistics_float.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/vector.h"

static void summarize_moments(const Profile *profile, Summary *summary) {
    double count = (double)profile->rows * (double)profile->columns;
    double mean = profile->power_sums[0] / count, second = profile->power_sums[1] / count;
    double third = profile->power_sums[2] / count, fourth = profile->power_sums[3] / count;
    double variance = profile->low < profile->high ? fmax(0, second - mean * mean) : 0;
    double central = fourth - 4 * mean * third + 6 * mean * mean * second - 3 * pow(mean, 4);
    summary->mean = mean;
    summary->deviation = sqrt(variance);
    summary->kurtosis = variance > 0 ? central / (variance * variance) : NAN;
}

bool profile_summarize(const Profile *profile, Summary *summary, Error *error) {
    float *peaks = memory_floats(profile->columns, 1, error);
    if (!peaks)
        return false;
    *summary = (Summary){.peak = fmaxf(profile->high, -profile->low)};
    summarize_moments(profile, summary);
    for (size_t c = 0; c < profile->columns; c++) {
        peaks[c] = channel_peak(&profile->channels[c]);
        summary->dead_channels += peaks[c] == 0;
    }
    summary->median_peak = gsl_stats_float_median(peaks, 1, profile->columns);
    summary->outlier_ratio = summary->median_peak > 0 ? summary->peak / summary->median_peak : NAN;
    free(peaks);
    return true;
}

size_t profile_channels_above(const Profile *profile, double peak) {
    size_t count = 0;
    for (size_t c = 0; c < profile->columns; c++)
        count += channel_peak(&profile->channels[c]) > peak;
    return count;
}

size_t profile_top_channels(const Profile *profile, Outlier *top, size_t capacity) {
    size_t count = 0;
    for (size_t c = 0; c < profile->columns && capacity > 0; c++) {
        const Channel *channel = &profile->channels[c];
        float peak = channel_peak(channel);
        if (count == capacity && peak <= fabsf(top[count - 1].value))
            continue;
        size_t place = count < capacity ? count++ : count - 1;
        for (; place > 0 && fabsf(top[place - 1].value) < peak; place--)
            top[place] = top[place - 1];
        top[place] = (Outlier){channel->peak_row, c, peak == channel->high ? peak : -peak};
    }
    return count;
}

/* Spreads a count evenly from `from` to `to`. */
static void spread(gsl_histogram *histogram, double from, double to, double count) {
    double low = gsl_histogram_min(histogram), high = gsl_histogram_max(histogram);
    if (to < low || from > high)
        return;
    /* GSL's bins leave out the top edge. */
    size_t bin = histogram->n - 1;
    if (from < high)
        gsl_histogram_find(histogram, fmax(from, low), &bin);
    if (from == to)
        histogram->bin[bin] += count;
    for (; from < to && bin < histogram->n && histogram->range[bin] < to; bin++) {
        double overlap = fmin(to, histogram->range[bin + 1]) - fmax(from, histogram->range[bin]);
        histogram->bin[bin] += count * overlap / (to - from);
    }
}

bool profile_histogram(const Profile *profile, double low, double high, double *counts, size_t bins,
                       Error *error) {
    memset(counts, 0, bins * sizeof *counts);
    if (bins == 0)
        return true;
    if (!(low < high)) {
        counts[bins / 2] = (double)profile->rows * (double)profile->columns;
        return true;
    }
    double *edges = memory_new(bins + 1, sizeof *edges, error);
    if (!edges)
        return false;
    gsl_histogram histogram = {bins, edges, counts};
    gsl_histogram_set_ranges_uniform(&histogram, low, high);
    for (uint32_t bin = 0; bin < PROFILE_BINS; bin++) {
        if (profile->bins[bin] == 0)
            continue;
        double inner = float_from_bits(bin << 16), outer = float_from_bits(bin << 16 | 0xFFFF);
        spread(&histogram, fmax(fmin(inner, outer), profile->low),
               fmin(fmax(inner, outer), profile->high), (double)profile->bins[bin]);
    }
    free(edges);
    return true;
}
