#include "forward/precision.h"

#include <string.h>

const char *const precision_names[PRECISION_COUNT] = {"f32", "bf16"};

bool precision_parse(const char *name, Precision *precision) {
    for (Precision known = 0; known < PRECISION_COUNT; known++)
        if (strcmp(name, precision_names[known]) == 0) {
            *precision = known;
            return true;
        }
    return false;
}
