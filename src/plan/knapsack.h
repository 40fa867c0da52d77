/* The multiple-choice knapsack: one item from each group, with the least loss within a size. */
#pragma once

#include <stddef.h>

#include "base/error.h"

typedef struct {
    double size, loss; /* sizes are whole numbers, so that sums of them are exact */
} Item;

/* Group g holds items starts[g] to starts[g + 1], at least one. */
typedef struct {
    const Item *items;
    const size_t *starts;
    size_t groups;
} Knapsack;

/* The corners of the convex hull of the best totals, by rising size and falling loss. The first is
 * the smallest possible. The caller frees them. */
Item *knapsack_frontier(const Knapsack *knapsack, size_t *count, Error *error);

/* Fills chosen[groups] with item indices. *gap bounds how far the loss is above the least possible,
 * and is 0 when it is the least. */
bool knapsack_solve(const Knapsack *knapsack, double budget, size_t *chosen, double *gap,
                    Error *error);
