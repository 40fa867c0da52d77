/* The tables, and how a file of an earlier format gets them. */
#pragma once

#include "store/store.h"

size_t schema_latest(void);

/* 0 for an empty file. Refuses one that is not ours, or is newer than schema_latest. */
bool schema_read_version(Store *store, size_t *version, Error *error);

/* Up to schema_latest, in one transaction. */
bool schema_migrate(Store *store, Error *error);
