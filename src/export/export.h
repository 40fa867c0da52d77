/* An export appears whole or not at all. */
#pragma once

#include "export/format.h"

/* All that can be refused before any work: the plan, and the destination. */
bool export_check(const ExportFormat *format, const Export *export, Error *error);

/* Writes beside the destination, then moves into place. Gives the bytes written. */
bool export_write(const ExportFormat *format, Export *export, size_t *bytes, Error *error);

/* For a format's own check: some layer's weights must be rounded. */
bool export_check_rounds(const Export *export, Error *error);
