#include "tui/layer.h"
#include "tui/view.h"

const View *const views[] = {&layer_view, NULL};
