/* The block types of ggml, which llama.cpp stores. `type` is never PTQ_NOT_GGML here. */
#pragma once

#include "ptq/scheme.h"

/* Round-to-nearest, with the type's width, group and symmetry in the usual fields. */
PtqScheme ptq_scheme_ggml(PtqGgmlType type);

/* Whether a row is whole blocks: of 256 weights for a K-quant, else of 32. */
bool ptq_ggml_divides(PtqGgmlType type, size_t columns);

/* What llama-quantize stores when asked for `type`: itself, its fallback, or PTQ_NOT_GGML where no
 * block divides the row. */
PtqGgmlType ptq_ggml_fit(PtqGgmlType type, size_t columns);
