/* What the operands of a matmul are rounded to. Sums are F32 under either. */
#pragma once

#include <stdbool.h>

typedef enum { PRECISION_F32, PRECISION_BF16, PRECISION_COUNT } Precision;

extern const char *const precision_names[PRECISION_COUNT];

bool precision_parse(const char *name, Precision *precision);
