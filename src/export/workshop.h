/* A folder beside an export's destination, where it is written until it is whole. */
#pragma once

#include "base/path.h"

typedef struct {
    Path folder, product; /* the latter is for the caller to make */
    int lock;             /* tells other programs that the folder is in use */
} Workshop;

/* Also removes the workshops that killed programs left beside this destination. */
bool workshop_open(Workshop *workshop, const char *destination, Error *error);

/* Moves the product to the destination. What it replaces goes with the workshop. */
bool workshop_deliver(const Workshop *workshop, const char *destination, Error *error);

void workshop_close(Workshop *workshop);
