/* One entry for each parser. A target hands it the bytes, uses what it accepts, and aborts where a
 * promise is broken. libFuzzer drives them, and a unit test runs them briefly. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/path.h"

typedef struct {
    const char *name;
    /* Gives whether the bytes were accepted. */
    bool (*run)(const uint8_t *bytes, size_t size);
} FuzzTarget;

/* Ends with a NULL name. */
extern const FuzzTarget fuzz_targets[];

static inline void require(bool holds) {
    if (!holds)
        abort();
}

/* Writes a file in the scratch folder. */
Path fuzz_put(const char *leaf, const uint8_t *bytes, size_t size);
