/* What a job may leave out, and what it keeps in the cache. */
#pragma once

#include "calibrate/calibration.h"
#include "estimate/estimate.h"

/* Where the cache has room for all that the job makes. The calibration text has been read. */
Economy workload_economy(const Study *study, const Workload *workload);

/* Whether it measures or rounds by the blocks' plain H. */
bool workload_needs_hessians(const Study *study, const Workload *workload);
