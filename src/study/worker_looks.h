/* From a Look to the call of inspect.h that answers it. Private to worker*.c. */
#pragma once

#include "study/worker.h"

/* The caller frees the answer. */
void *look_take(Study *study, const Request *request, const Look *look, const Progress *progress,
                Error *error);
