/* A study of the demo on the bundled calibration text, as a group's fixture. */
#pragma once

#include "study/study.h"

/* One at a time: its options are static. */
Study *demo_study_open(size_t tokens, size_t seq_len);
int demo_study_teardown(void **state);
