/* A rounded matrix as bytes, from which its codes, scales and values come back exactly. The bytes
 * are for this machine and this version alone. The scheme must round. */
#pragma once

#include "ptq/quantize.h"

size_t ptq_stored_size(const PtqScheme *scheme, size_t rows, size_t columns);

/* `result` has codes, and `bytes` is aligned for floats. */
void ptq_result_store(const PtqResult *result, const PtqScheme *scheme, size_t rows, size_t columns,
                      void *bytes);

/* Gives what `want` names and, unless the format has blocks, the scales and zeros; no errors or
 * other figures. On failure `result` holds nothing. */
PtqStatus ptq_result_restore(PtqResult *result, const PtqScheme *scheme, const PtqWeights *weights,
                             unsigned want, const void *bytes);
