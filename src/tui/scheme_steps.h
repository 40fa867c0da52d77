/* A scheme's neighbours: each of these moves one setting forward (1) or back (-1). */
#pragma once

#include "ptq/scheme.h"

typedef void SchemeStep(PtqScheme *scheme, int step);

/* These stop at their ends. */
SchemeStep step_bits, step_group_size, step_damping;
/* These go round. */
SchemeStep step_granularity, step_clip, step_method, step_symmetry, step_order;
