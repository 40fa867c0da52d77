#include "support.h"

#include <gsl/gsl_rng.h>
#include <stdlib.h>

#include "plan/knapsack.h"

enum { MOST_GROUPS = 7, MOST_ITEMS = 5 };

static double brute_force(const Knapsack *k, size_t group, double budget) {
    if (budget < 0 || group == k->groups)
        return budget < 0 ? INFINITY : 0;
    double best = INFINITY;
    for (size_t i = k->starts[group]; i < k->starts[group + 1]; i++)
        best = fmin(best, k->items[i].loss + brute_force(k, group + 1, budget - k->items[i].size));
    return best;
}

static void check_budget(const Knapsack *k, double budget) {
    Error error;
    size_t chosen[MOST_GROUPS];
    double gap, best = brute_force(k, 0, budget);
    assert_int_equal(knapsack_solve(k, budget, chosen, &gap, &error), isfinite(best));
    if (!isfinite(best))
        return;
    Item total = {0};
    for (size_t g = 0; g < k->groups; g++) {
        assert_in_range(chosen[g], k->starts[g], k->starts[g + 1] - 1);
        total.size += k->items[chosen[g]].size;
        total.loss += k->items[chosen[g]].loss;
    }
    assert_true(total.size <= budget);
    assert_near(total.loss, best, 1e-9);
    assert_near(gap, 0, 0);
}

static void small_cases_equal_brute_force(void **state) {
    (void)state;
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int round = 0; round < 1500; round++) {
        Item items[MOST_GROUPS * MOST_ITEMS];
        size_t starts[MOST_GROUPS + 1] = {0};
        Knapsack k = {items, starts, 1 + gsl_rng_uniform_int(random, MOST_GROUPS)};
        /* Few distinct values in some rounds, for ties and items on one line. */
        unsigned long sizes = round % 2 ? 6 : 1000, losses = round % 3 ? 100000 : 5;
        for (size_t g = 0; g < k.groups; g++) {
            starts[g + 1] = starts[g] + 1 + gsl_rng_uniform_int(random, MOST_ITEMS);
            for (size_t i = starts[g]; i < starts[g + 1]; i++)
                items[i] = (Item){gsl_rng_uniform_int(random, sizes),
                                  gsl_rng_uniform_int(random, losses) / 7.0};
        }
        check_budget(&k, gsl_rng_uniform_int(random, sizes * k.groups));

        Error error;
        size_t count;
        Item *corners = knapsack_frontier(&k, &count, &error);
        assert_true(isinf(brute_force(&k, 0, corners[0].size - 1)));
        for (size_t i = 0; i < count; i++)
            assert_near(corners[i].loss, brute_force(&k, 0, corners[i].size), 1e-9);
        check_budget(&k, corners[count / 2].size);
        free(corners);
    }
    gsl_rng_free(random);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(small_cases_equal_brute_force)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
