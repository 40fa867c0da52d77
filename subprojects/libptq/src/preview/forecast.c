/* These figures only steer the draw and the scaling of a sample, so a poor one costs precision and
 * nothing else. */
#include "preview/forecast.h"

#include <math.h>
#include <stdlib.h>

#include "solver/hessian.h"

enum { MOST_REHEARSED = 8, REHEARSAL_READS = 1 << 21 };

/* The share of a row's or a group's range that a search or a percentile is taken to keep. */
static const double usual_clip_ratio = 0.7;

static double least(double a, double b) {
    return a < b ? a : b;
}

static double most(double a, double b) {
    return a > b ? a : b;
}

static void find_strong_columns(PtqForecast *f) {
    for (size_t j = 0; f->hessian && j < f->weights->columns; j++) {
        const float *diagonal = f->hessian->diagonal;
        size_t place = f->strong_count;
        f->strong_count += f->strong_count < PTQ_STRONG_COLUMNS;
        for (; place > 0 && diagonal[f->strong[place - 1]] < diagonal[j]; place--)
            if (place < PTQ_STRONG_COLUMNS)
                f->strong[place] = f->strong[place - 1];
        if (place < PTQ_STRONG_COLUMNS)
            f->strong[place] = j;
    }
}

/* What a unit of squared error in each column costs: H_jj, or what GPTQ leaves of it. */
static void set_costs(const PtqForecast *f, double *costs) {
    const PtqTriangle *factor =
        f->hessian ? ptq_hessian_kept(f->hessian, ptq_triangle_key(f->scheme)) : NULL;
    for (size_t j = 0; j < f->weights->columns; j++)
        if (factor && factor->pivots)
            costs[factor->order[j]] = most(factor->pivots[j] - factor->lambda, 0);
        else
            costs[j] = f->hessian ? f->hessian->diagonal[j] : 1;
}

typedef struct {
    double top;    /* the last code */
    double ratio;  /* that clipping keeps of a row's or a group's own range */
    double square; /* the mean squared range of this row's grids */
} Grids;

/* The squared error of one weight that may be far from the usual size. */
static double miss(const PtqForecast *f, Grids grids, size_t column, double w) {
    double step, beyond;
    if (f->shared.scales) {
        size_t at = f->shared.scale_columns > 1 ? column : 0;
        double zero = f->shared.zeros[at];
        step = f->shared.scales[at];
        beyond = most(w - step * (grids.top - zero), -step * zero - w);
    } else {
        double reach = sqrt(grids.square) / 2;
        step = grids.ratio * most(2 * reach, fabs(w) * (1 + f->scheme->symmetric)) / grids.top;
        beyond = fabs(w) - grids.ratio * most(reach, fabs(w));
    }
    return beyond > step / 2 ? beyond * beyond : step * step / 12;
}

static double own_square(const PtqForecast *f, size_t row) {
    const PtqOutline *outline = f->weights->outline;
    if (f->scheme->granularity == PTQ_GROUP && f->scheme->group < f->weights->columns)
        return outline->group_spans[row];
    double low = outline->row_ends[2 * row], high = outline->row_ends[2 * row + 1];
    double span = f->scheme->symmetric ? 2 * most(-low, high) : high - low;
    return span * span;
}

static double clip_ratio(const PtqScheme *scheme) {
    if (!ptq_scheme_rounds(scheme) || scheme->clip.mode == PTQ_CLIP_NONE)
        return 1;
    return scheme->clip.mode == PTQ_CLIP_RATIO ? scheme->clip.value : usual_clip_ratio;
}

/* The strongest few columns can be rounded in every row, as the sweep will round them, wherever
 * their grids are known and no other column comes before them. */
typedef struct {
    size_t count;
    const PtqTriangle *factor;                    /* NULL under round-to-nearest */
    double links[MOST_REHEARSED][MOST_REHEARSED]; /* [later, earlier]: the factor's, or H's */
} Rehearsal;

static Rehearsal plan_rehearsal(const PtqForecast *f) {
    const PtqScheme *scheme = f->scheme;
    Rehearsal plan = {0};
    bool searches = scheme->clip.mode != PTQ_CLIP_NONE && scheme->clip.mode != PTQ_CLIP_RATIO;
    if (!f->hessian || !ptq_scheme_rounds(scheme) || ptq_scheme_prunes(scheme) ||
        ptq_scheme_has_blocks(scheme) || (searches && !f->shared.scales))
        return plan;
    if (ptq_scheme_needs_factor(scheme) &&
        (scheme->order != PTQ_ORDER_ACT ||
         !(plan.factor = ptq_hessian_kept(f->hessian, ptq_triangle_key(scheme)))))
        return plan;
    size_t reads =
        f->weights->rows *
        (scheme->granularity == PTQ_GROUP ? ptq_min(scheme->group, f->weights->columns) : 1);
    plan.count = ptq_min(ptq_min(f->strong_count, MOST_REHEARSED), REHEARSAL_READS / reads);
    for (size_t j = 0; j < plan.count; j++)
        for (size_t k = 0; k < j; k++)
            plan.links[j][k] =
                plan.factor
                    ? plan.factor->packed[ptq_triangle_offset(k, j)]
                    : ptq_hessian_at(f->hessian, f->strong[j], f->strong[k]) / f->hessian->unit;
    return plan;
}

static double round_on_grid(const PtqForecast *f, Grids grids, size_t row, size_t column,
                            double target) {
    double step, zero;
    if (f->shared.scales) {
        size_t at = f->shared.scale_columns > 1 ? column : 0;
        step = f->shared.scales[at];
        zero = f->shared.zeros[at];
    } else {
        const float *values = f->weights->outline->row_ends + 2 * row;
        size_t count = 2;
        if (f->scheme->granularity == PTQ_GROUP) {
            size_t first = column - column % f->scheme->group;
            values = f->weights->values + row * f->weights->columns + first;
            count = ptq_min(f->scheme->group, f->weights->columns - first);
        }
        float low = 0, high = 0;
#pragma omp simd reduction(min : low) reduction(max : high)
        for (size_t i = 0; i < count; i++) {
            low = values[i] < low ? values[i] : low;
            high = values[i] > high ? values[i] : high;
        }
        bool symmetric = f->scheme->symmetric;
        step = grids.ratio * (symmetric ? 2 * most(-low, high) : (double)high - low) / grids.top;
        if (step == 0)
            return 0;
        zero = symmetric ? (grids.top + 1) / 2 : rint(-low * grids.ratio / step);
    }
    return step * least(most(rint(target / step), -zero), grids.top - zero);
}

/* One row's output error from the rehearsed columns. */
static double rehearse(const PtqForecast *f, const Rehearsal *plan, Grids grids, size_t row) {
    double errors[MOST_REHEARSED], loss = 0;
    for (size_t j = 0; j < plan->count; j++) {
        size_t column = f->strong[j];
        double w = f->weights->values[row * f->weights->columns + column], carry = 0;
        for (size_t k = 0; k < j; k++)
            carry += plan->links[j][k] * errors[k];
        double error = errors[j] =
            w - round_on_grid(f, grids, row, column, plan->factor ? w + carry : w);
        loss += plan->factor ? plan->factor->pivots[j] * (error + carry) * (error + carry) -
                                   plan->factor->lambda * error * error
                             : error * (error * f->hessian->diagonal[column] + 2 * carry);
    }
    return most(loss, 0);
}

/* The bulk misses by step²/12, but by no more than it holds, and pruning the least share s of
 * normal weights loses about s³/2. A row's two ends and its strong columns count one by one. */
static void expect_errors(const PtqForecast *f, double *costs, double *weight_errors,
                          double *output_errors) {
    const PtqOutline *outline = f->weights->outline;
    size_t columns = f->weights->columns;
    Grids grids = {.top = ptq_scheme_rounds(f->scheme) ? (1 << f->scheme->bits) - 1 : INFINITY,
                   .ratio = clip_ratio(f->scheme)};
    double pruned = f->scheme->prune.mode == PTQ_PRUNE_2_OF_4 ? 0.6 : f->scheme->prune.share;
    double shared_square = 0, all_costs = 0;
    for (size_t j = 0; j < f->shared.scale_columns; j++)
        shared_square += pow(f->shared.scales[j], 2) / (double)f->shared.scale_columns;
    Rehearsal rehearsal = plan_rehearsal(f);
    for (size_t i = 0; i < rehearsal.count; i++)
        costs[f->strong[i]] = 0;
    for (size_t j = 0; j < columns; j++)
        all_costs += costs[j];
    for (size_t r = 0; r < f->weights->rows; r++) {
        grids.square = own_square(f, r);
        double energy = outline->row_energies[r] / (double)columns, share = grids.ratio / grids.top;
        double square = f->shared.scales ? shared_square : grids.square * share * share;
        double usual = least(square / 12, energy) + energy * pruned * pruned * pruned / 2;
        weight_errors[r] = usual * (double)columns;
        output_errors[r] = usual * all_costs + rehearse(f, &rehearsal, grids, r);
        const uint32_t *ends = outline->end_columns + 2 * r;
        for (size_t i = 0; i < 2; i++) {
            double extra = most(miss(f, grids, ends[i], outline->row_ends[2 * r + i]) - usual, 0);
            weight_errors[r] += extra;
            output_errors[r] += extra * costs[ends[i]];
        }
        for (size_t i = rehearsal.count; i < f->strong_count; i++) {
            size_t j = f->strong[i];
            if (j != ends[0] && j != ends[1])
                output_errors[r] +=
                    most(miss(f, grids, j, f->weights->values[r * columns + j]) - usual, 0) *
                    costs[j];
        }
    }
}

/* A float misses by a share of its own size. */
static void expect_float_errors(const PtqForecast *f, const double *costs, double *weight_errors,
                                double *output_errors) {
    size_t columns = f->weights->columns;
    double all_costs = 0;
    for (size_t j = 0; j < columns; j++)
        all_costs += costs[j];
    for (size_t r = 0; r < f->weights->rows; r++) {
        weight_errors[r] = f->weights->outline->row_energies[r];
        double usual = weight_errors[r] / (double)columns;
        output_errors[r] = usual * all_costs;
        for (size_t i = 0; i < f->strong_count; i++) {
            double w = f->weights->values[r * columns + f->strong[i]];
            output_errors[r] += most(w * w - usual, 0) * costs[f->strong[i]];
        }
    }
}

PtqStatus ptq_forecast(PtqForecast *forecast, double *weight_errors, double *output_errors) {
    double *costs = calloc(forecast->weights->columns, sizeof *costs);
    find_strong_columns(forecast);
    PtqStatus status = costs ? ptq_forecast_grids(forecast) : PTQ_NO_MEMORY;
    if (status == PTQ_OK) {
        set_costs(forecast, costs);
        if (ptq_scheme_has_floats(forecast->scheme))
            expect_float_errors(forecast, costs, weight_errors, output_errors);
        else
            expect_errors(forecast, costs, weight_errors, output_errors);
    }
    free(costs);
    return status;
}
