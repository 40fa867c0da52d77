#include "ptq/sampling.h"

#include <stdint.h>

/* Scales them to sum to `count` at most. A row that would pass 1 is certain, and the others divide
 * what it leaves. */
static void turn_into_chances(double *shares, size_t rows, size_t count) {
    for (size_t certain = 0, before = SIZE_MAX; certain != before && certain < count;) {
        double open = 0;
        for (size_t r = 0; r < rows; r++)
            open += shares[r] < 1 ? shares[r] : 0;
        double gain = open > 0 ? (double)(count - certain) / open : 0;
        before = certain;
        for (size_t r = 0; r < rows; r++)
            if (shares[r] < 1 && (shares[r] *= gain) >= 1) {
                shares[r] = 1;
                certain++;
            }
    }
}

/* Lays the chances end to end and takes the rows at ½, 1½, …, which spreads them over the layer. */
size_t ptq_draw_rows(double *shares, size_t rows, size_t count, size_t *drawn) {
    turn_into_chances(shares, rows, count);
    size_t taken = 0;
    double reached = 0;
    for (size_t r = 0; r < rows && taken < count; r++) {
        reached += shares[r];
        if (reached > (double)taken + 0.5)
            drawn[taken++] = r;
    }
    return taken;
}
