/* The parts of the Layer view. Each draws itself, frame and all, in any rectangle. */
#pragma once

#include "tui/app.h"

typedef void LayerPane(const App *app, Rect rect);

LayerPane pane_weights, pane_inputs, pane_peaks, pane_outliers, pane_results;

/* If the distribution has not arrived, says why in `inside` and returns true. */
bool pane_explain_absence(const App *app, const Distribution *distribution, Rect inside);
