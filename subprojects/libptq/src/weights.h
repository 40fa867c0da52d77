/* W, and the working memory that its sweeps reuse. */
#pragma once

#include "kernel.h"

struct PtqWeights {
    const float *values;
    size_t rows, columns;
    PtqScaleType scale_type;
    float low, high; /* the least range that holds 0 and every weight */
    double energy;
    char *scratch;
    size_t scratch_bytes;
};

enum { PTQ_CACHE_LINE = 64 };

/* Memory that is aligned to a cache line and valid until the next call; NULL if there is none. It
 * is kept because fresh pages would cost a small layer more than its sweep. */
char *ptq_weights_scratch(PtqWeights *weights, size_t bytes);

/* Fills panel[columns, lanes] from `first_row` on. Lanes beyond the last row repeat it. */
void ptq_weights_panel(const PtqWeights *weights, size_t first_row, size_t lanes, float *panel);

/* Fills strip[rows, lanes] from `first_column` on. Lanes beyond the last column repeat it. */
void ptq_weights_strip(const PtqWeights *weights, size_t first_column, size_t lanes, float *strip);
