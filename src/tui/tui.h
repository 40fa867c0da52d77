/* The full-screen front end. */
#pragma once

#include "base/error.h"
#include "ptq/scheme.h"
#include "study/options.h"

typedef struct {
    const char *layer; /* to start on; NULL for the first block's first linear layer */
    PtqScheme scheme;
    bool scheme_is_given; /* by the user */
    bool ascii;           /* draw with ASCII even in a UTF-8 locale */
} TuiOptions;

/* Returns when the user quits, with the terminal restored. Fails if there is no terminal or the
 * model does not open; later errors are messages on the screen. */
bool tui_run(const StudyOptions *study, const TuiOptions *options, Error *error);
