#include "worker/rounds.h"

#include <math.h>

#include "estimate/costs.h"
#include "inspect/provisional.h"

/* The first round must come much sooner than the sweep. Later ones only delay it, so all together
 * take no more than a tenth of its time. */
size_t rounds_worth_taking(double sweep, double round) {
    enum { LEAST_SECONDS = 3, LEAST_GAIN = 3, MOST_ROUNDS = 4 };
    const double most_share = 0.1;
    if (sweep < LEAST_SECONDS || sweep < LEAST_GAIN * round)
        return 0;
    return (size_t)fmax(1, fmin(most_share * sweep / round, MOST_ROUNDS));
}

bool rounds_before_sweep(Study *study, const Candidates *candidates, size_t *rounds,
                         const Progress *progress, Error *error) {
    JobEstimate sweep;
    double rate;
    if (!study_estimate(study, &(Workload){.candidates = candidates}, &sweep, progress, error) ||
        !measure_rate(study_options(study)->precision, &rate, error))
        return false;
    *rounds = rounds_worth_taking(sweep.seconds, provisional_operations(study_model(study)) / rate);
    return true;
}
