/* A short list of schemes to choose from. */
#pragma once

#include "ptq/scheme.h"

enum { MENU_CHOICES = 32 };

typedef struct {
    PtqScheme schemes[MENU_CHOICES];
    size_t count;
} Ladder;

/* gptq,g64,asym at 2, 3, 4, 5, 6 and 8 bits. */
Ladder ladder_default(void);

/* The scheme's place, or `count`. */
size_t ladder_find(const Ladder *ladder, const PtqScheme *scheme);

/* Adds a scheme that is not there yet; false when the ladder is full. */
bool ladder_add(Ladder *ladder, const PtqScheme *scheme);
