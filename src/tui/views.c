#include "tui/budget.h"
#include "tui/history.h"
#include "tui/layer.h"
#include "tui/map.h"
#include "tui/view.h"

const View *const views[] = {&layer_view, &model_view, &plan_view, &history_view, NULL};
