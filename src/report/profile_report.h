/* A profile's figures, histogram and outliers, as JSON and as text. */
#pragma once

#include "report/table.h"
#include "stats/profile.h"
#include "study/study.h"

/* For an input, give `study`: the outliers are then its strongest channels, with their tokens. */
json_t *profile_json(const Profile *profile, const Study *study, Error *error);

/* Of the rows under "histogram". */
extern const Column histogram_columns[];

void profile_write_text(FILE *out, const char *title, const json_t *profile);
