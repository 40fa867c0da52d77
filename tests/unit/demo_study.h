/* Studies for tests, with a cache in the scratch folder. One at a time: their options are static.
 */
#pragma once

#include "study/study.h"

/* `folder` is a model's, within the source tree. */
Study *small_study_open(const char *folder, Path calibration, size_t tokens, size_t seq_len);

/* The demo on the bundled calibration text, as a group's fixture. */
Study *demo_study_open(size_t tokens, size_t seq_len);
int demo_study_teardown(void **state);
