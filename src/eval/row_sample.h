/* A layer's predicted KL from some of its rows, for a planner that must rank many schemes. Rows are
 * drawn once, with chances that follow their expected part in it, and serve every scheme. */
#pragma once

#include "calibrate/sensitivity.h"
#include "eval/prepared_layer.h"

typedef struct {
    size_t count;
    size_t *rows;       /* [count], rising */
    double *stands_for; /* [count]: rows of the whole layer */
} RowSample;

/* Whether each row is rounded by itself, once `coupled` is left out, and only weights are. */
bool row_sample_suits(const PtqScheme *scheme);

/* The most rows that are drawn. */
size_t row_sample_size(const Layer *layer);

/* The layer is calibrated and not rescaled. Free the sample even after a failure. */
bool row_sample_draw(RowSample *sample, const PreparedLayer *original,
                     const Sensitivity *sensitivity, Error *error);
void row_sample_free(RowSample *sample);

/* Long, unless the cache has what steers the scheme. The layer is rescaled as the scheme says. Rows
 * are rounded without `coupled`, whose gain no row's own error shows. */
bool row_sample_predict(const RowSample *sample, PreparedLayer *prepared,
                        const Sensitivity *sensitivity, const PtqScheme *scheme, double *kl,
                        const Progress *progress, Error *error);
