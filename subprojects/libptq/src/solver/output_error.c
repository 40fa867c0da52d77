#include "solver/output_error.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

/* The sweep's loss is off by a few float roundings of Σ (H_jj + λ)·e², however much of that the
 * terms cancel. A result above this share of it is good to about four digits. */
static const double least_trusted_share = 2e-3;

enum { SIDE = 128 }; /* of the squares of H that are widened at a time */

/* Adds to forms[rows] what the square at (top, left) gives, along with its mirror image. `errors`
 * is [columns, rows], and `work` has room for a square and [SIDE, rows]. */
static void add_square(const PtqHessian *hessian, size_t top, size_t left, const double *errors,
                       size_t rows, double *work, double *forms) {
    size_t n = hessian->columns, height = ptq_min(SIDE, n - top), width = ptq_min(SIDE, n - left);
    double *square = work, *product = work + (size_t)SIDE * SIDE;
    for (size_t i = 0; i < height; i++)
        for (size_t j = 0; j < width; j++)
            square[i * width + j] = ptq_hessian_at(hessian, top + i, left + j);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)height, (int)rows, (int)width,
                top == left ? 1 : 2, square, (int)width, errors + left * rows, (int)rows, 0,
                product, (int)rows);
    for (size_t i = 0; i < height; i++)
        for (size_t row = 0; row < rows; row++)
            forms[row] += product[i * rows + row] * errors[(top + i) * rows + row];
}

/* Replaces output_errors[chosen[i]] for i < count. */
static void recompute(const PtqHessian *hessian, const uint32_t *order, const PtqPanel *panels,
                      size_t lanes, const size_t *chosen, size_t count, PtqTeam *team,
                      double *output_errors) {
    size_t n = hessian->columns;
    double *errors = calloc(n * count + SIDE * (SIDE + count), sizeof *errors);
    if (!errors) {
        team->status = PTQ_NO_MEMORY;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const float *source = panels[chosen[i] / lanes].errors + chosen[i] % lanes;
        for (size_t step = 0; step < n; step++)
            errors[(order ? order[step] : step) * count + i] = source[step * lanes];
    }
    double forms[PTQ_MAX_LANES] = {0};
    for (size_t top = 0; top < n && ptq_team_goes_on(team); top += SIDE)
        for (size_t left = 0; left <= top; left += SIDE)
            add_square(hessian, top, left, errors, count, errors + n * count, forms);
    /* Rounded to float, a singular H can be slightly indefinite. */
    for (size_t i = 0; i < count; i++)
        output_errors[chosen[i]] = forms[i] < 0 ? 0 : forms[i];
    free(errors);
}

void ptq_output_errors(const PtqHessian *hessian, const PtqTriangle *triangle,
                       const PtqPanel *panels, size_t lanes, size_t rows, bool rough, PtqTeam *team,
                       double *output_errors) {
    size_t doubtful[PTQ_MAX_LANES], count = 0;
    for (size_t row = 0; row < rows; row++) {
        const PtqLaneSums *sums = &panels[row / lanes].sums;
        size_t lane = row % lanes;
        double damping_term = triangle->lambda * sums->weight[lane];
        double loss = sums->loss[lane] - damping_term;
        output_errors[row] = loss * hessian->unit;
        if (rough && isfinite(loss))
            output_errors[row] = fmax(output_errors[row], 0);
        else if (!isfinite(loss) ||
                 loss < least_trusted_share * (sums->diagonal[lane] + damping_term))
            doubtful[count++] = row;
    }
    if (count)
        recompute(hessian, triangle->order, panels, lanes, doubtful, count, team, output_errors);
}
