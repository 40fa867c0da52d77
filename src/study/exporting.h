/* A plan on its way to a runtime. */
#pragma once

#include "export/format.h"
#include "study/study.h"

/* Long. Refuses before any work what cannot be done, writes the export and records a run. Gives
 * `run`, `format`, `path` and `bytes`; the caller drops them. */
json_t *study_export(Study *study, const Plan *plan, const ExportFormat *format,
                     const char *destination, ExportOptions options, const Progress *progress,
                     Error *error);
