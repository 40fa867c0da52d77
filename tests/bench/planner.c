/* Times the planner on 1,000 layers with 20 schemes each, over a range of budgets. */
#include <gsl/gsl_randist.h>
#include <math.h>
#include <stdio.h>

#include "base/progress.h"
#include "plan/knapsack.h"

enum { LAYERS = 1000, SCHEMES = 20 };

static Item items[LAYERS * SCHEMES];
static size_t starts[LAYERS + 1], chosen[LAYERS];

/* Returns the weights in all. On one line, every choice is as good as another: the hardest case. */
static double fill(gsl_rng *random, bool on_one_line) {
    double total = 0;
    for (size_t layer = 0; layer < LAYERS; layer++) {
        double weights = 1e6 + (double)gsl_rng_uniform_int(random, 50000000);
        double sensitivity = gsl_ran_lognormal(random, 0, 1.5);
        for (size_t s = 0; s < SCHEMES; s++) {
            double bits = 2 + 0.3 * (double)s, size = floor(weights * bits);
            double loss = sensitivity * pow(4, -bits) * gsl_ran_lognormal(random, 0, 0.1);
            items[layer * SCHEMES + s] = (Item){size, on_one_line ? 1 - size / 1e9 : loss};
        }
        starts[layer + 1] = (layer + 1) * SCHEMES;
        total += weights;
    }
    return total;
}

int main(void) {
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int on_one_line = 0; on_one_line < 2; on_one_line++) {
        double weights = fill(random, on_one_line), slowest = 0, widest = 0;
        for (int bits = 3; bits <= 7; bits++) {
            Error error;
            double start = seconds_now(), gap, loss = 0;
            if (!knapsack_solve(&(Knapsack){items, starts, LAYERS}, bits * weights, chosen, &gap,
                                &error))
                return 1;
            slowest = fmax(slowest, seconds_now() - start);
            for (size_t layer = 0; layer < LAYERS; layer++)
                loss += items[chosen[layer]].loss;
            widest = fmax(widest, gap / loss);
        }
        printf("%s: at most %.0f ms, within %.1g of the optimum\n",
               on_one_line ? "degenerate costs" : "typical costs", 1000 * slowest, widest);
    }
    gsl_rng_free(random);
    return 0;
}
