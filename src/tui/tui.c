#include "tui/tui.h"

bool tui_run(const StudyOptions *study, const TuiOptions *options, Error *error) {
    (void)study, (void)options;
    return error_set(error, "this build has no TUI; use a command");
}
