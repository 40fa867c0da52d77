/* Bringing one history into another. */
#pragma once

#include "store/store.h"

typedef struct {
    size_t runs, results, measurements, notes, stars; /* that were new */
    size_t unusable; /* new results from another version or kernel, which a sweep will not recall */
} MergeCounts;

/* Adds what `store` lacks, in one transaction, under ids of its own. A sweep joins the run that it
 * would have resumed. Figures that `store` has stay; differing notes are joined. */
bool history_merge(Store *store, Store *source, MergeCounts *added, Error *error);
