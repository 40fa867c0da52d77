#include "estimate/pace.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

enum { SECONDS_WATCHED = 10, SECONDS_WORTH_SAYING = 60, TIMES_OFF = 2 };

/* Shorter blocks are timed together, as one says more about page faults than about the machine. */
#define LEAST_TELLING_SECONDS 3

double pace_of_first_block(Pace *pace, const char *activity, double done, double now) {
    if (pace->block_estimated == 0 || !activity || strcmp(activity, "calibrating") != 0)
        return 0;
    if (pace->block_began == 0) {
        pace->block_began = now;
        pace->block_number = done;
    }
    double blocks = done - pace->block_number, spent = now - pace->block_began;
    if (blocks < 1 || spent < LEAST_TELLING_SECONDS)
        return 0;
    double factor = spent / blocks / pace->block_estimated;
    pace->block_estimated = 0;
    pace->estimated *= factor;
    return factor;
}

char *pace_correct(Pace *pace, const char *activity, double done, double total, double now,
                   char *line, size_t capacity) {
    if (!activity || pace->estimated == 0)
        return NULL;
    if (strcmp(activity, pace->activity) != 0 || done < pace->first_done) {
        pace->first_done = done;
        pace->since = 0;
        text_format(pace->activity, sizeof pace->activity, "%s", activity);
    } else if (pace->since == 0 && done > pace->first_done) {
        /* The first step may hold work for all the others, such as calibration. */
        pace->first_done = done;
        pace->since = now;
    }
    if (pace->since == 0 || now - pace->since < SECONDS_WATCHED || done < pace->first_done + 1)
        return NULL;
    double left = (now - pace->since) * (total - done) / (done - pace->first_done);
    if (left < SECONDS_WORTH_SAYING || now - pace->began + left < TIMES_OFF * pace->estimated)
        return NULL;
    pace->estimated = 0;
    char time[32];
    return text_format(line, capacity, "estimate: at this pace, %s takes about %s more", activity,
                       duration_text(left, time, sizeof time));
}

char *duration_text(double seconds, char *out, size_t capacity) {
    if (seconds < 100)
        return text_format(out, capacity, "%.0f s", fmax(seconds, 1));
    return seconds < 6000 ? text_format(out, capacity, "%.0f min", seconds / 60)
                          : text_format(out, capacity, "%.1f h", seconds / 3600);
}
