/* What the operands of a matmul are rounded to. Sums are F32 under either. */
#pragma once

#include "base/error.h"

typedef enum { PRECISION_F32, PRECISION_BF16, PRECISION_COUNT } Precision;

extern const char *const precision_names[PRECISION_COUNT];

bool precision_parse(const char *name, Precision *precision);

/* For a command that may use either. */
Precision precision_fastest(void);

/* Whether this CPU can work in that precision. A BF16 kernel is tried first. */
bool precision_check(Precision precision, Error *error);

typedef struct {
    char text[32];
} KernelNames;

/* All the kernels that the bits depend on, for keys and records: "avx512", or "avx512+amx". */
KernelNames precision_kernels(Precision precision);
