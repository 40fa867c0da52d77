#include "solver/hessian.h"

#include <float.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COLUMNS = 1 << 24 };

static bool all_finite(const float *values, size_t count) {
    int bad = 0;
#pragma omp parallel for simd reduction(| : bad)
    for (size_t i = 0; i < count; i++)
        bad |= !(fabsf(values[i]) <= FLT_MAX);
    return !bad;
}

/* `given` has the values, or else `own_diagonal` stands for them. */
static float given_diagonal(const PtqHessian *given, const float *own_diagonal, size_t j) {
    return own_diagonal ? own_diagonal[j] : ptq_hessian_at(given, j, j);
}

static PtqStatus new_hessian(PtqHessian **hessian, PtqHessian given, const float *own_diagonal) {
    size_t columns = given.columns;
    *hessian = NULL;
    if (columns == 0 || columns > MOST_COLUMNS)
        return PTQ_BAD_SHAPE;
    if (!given.values && !own_diagonal)
        return PTQ_NEEDS_HESSIAN;
    size_t count = given.is_lower ? ptq_lower_count(columns) : columns * columns;
    if (own_diagonal ? !all_finite(own_diagonal, columns) : !all_finite(given.values, count))
        return PTQ_HESSIAN_NOT_FINITE;
    double trace = 0;
    for (size_t j = 0; j < columns; j++) {
        if (given_diagonal(&given, own_diagonal, j) < 0)
            return PTQ_NOT_FACTORABLE;
        trace += given_diagonal(&given, own_diagonal, j);
    }
    if (trace == 0)
        return PTQ_HESSIAN_ZERO;

    PtqHessian *made = malloc(sizeof *made);
    given.diagonal = calloc(columns, sizeof *given.diagonal);
    if (!made || !given.diagonal) {
        free(made);
        free(given.diagonal);
        return PTQ_NO_MEMORY;
    }
    double mean = trace / (double)columns;
    given.unit = ldexp(1, ilogb(mean));
    given.mean_diagonal = mean / given.unit;
    for (size_t j = 0; j < columns; j++)
        given.diagonal[j] = (float)(given_diagonal(&given, own_diagonal, j) / given.unit);
    *made = given;
    *hessian = made;
    return PTQ_OK;
}

PtqStatus ptq_hessian_new(PtqHessian **hessian, const float *h, size_t columns) {
    return new_hessian(hessian, (PtqHessian){.values = h, .columns = columns}, NULL);
}

PtqStatus ptq_hessian_of_lower(PtqHessian **hessian, const float *lower, size_t columns) {
    return new_hessian(hessian, (PtqHessian){.values = lower, .is_lower = true, .columns = columns},
                       NULL);
}

PtqStatus ptq_hessian_of_diagonal(PtqHessian **hessian, const float *diagonal, size_t columns) {
    return new_hessian(hessian, (PtqHessian){.columns = columns}, diagonal);
}

void ptq_hessian_free(PtqHessian *hessian) {
    if (!hessian)
        return;
    for (size_t i = 0; i < hessian->kept_count; i++)
        ptq_triangle_free(&hessian->kept[i].triangle);
    free(hessian->diagonal);
    free(hessian);
}

static bool same_key(PtqTriangleKey a, PtqTriangleKey b) {
    return a.factored == b.factored &&
           (!a.factored || (a.order == b.order && a.damp == b.damp && a.shrink == b.shrink));
}

PtqTriangleKey ptq_triangle_key(const PtqScheme *scheme) {
    PtqOrder order = ptq_scheme_prunes(scheme) ? PTQ_ORDER_NATURAL : scheme->order;
    return (PtqTriangleKey){ptq_scheme_needs_factor(scheme), order, scheme->damp, scheme->shrink};
}

const PtqTriangle *ptq_hessian_kept(const PtqHessian *hessian, PtqTriangleKey key) {
    for (size_t i = 0; i < hessian->kept_count; i++)
        if (same_key(hessian->kept[i].key, key))
            return &hessian->kept[i].triangle;
    return NULL;
}

/* Large layers keep two triangles: enough for a scheme and its round-to-nearest twin. */
static void make_room(PtqHessian *hessian) {
    const size_t large_bytes = (size_t)64 << 20;
    bool large = ptq_triangle_floats(hessian->columns) * sizeof(float) > large_bytes;
    if (hessian->kept_count == (large ? 2 : PTQ_KEPT_TRIANGLES))
        ptq_triangle_free(&hessian->kept[--hessian->kept_count].triangle);
}

PtqStatus ptq_hessian_triangle(PtqHessian *hessian, PtqTriangleKey key, PtqCancel cancel,
                               const PtqTriangle **triangle, double *seconds) {
    *seconds = 0;
    if (!hessian->values)
        return PTQ_NEEDS_HESSIAN;
    size_t place = 0;
    while (place < hessian->kept_count && !same_key(hessian->kept[place].key, key))
        place++;
    PtqKeptTriangle wanted = {.key = key};
    if (place < hessian->kept_count) {
        wanted = hessian->kept[place];
    } else {
        make_room(hessian);
        double start = omp_get_wtime();
        PtqStatus status = key.factored ? ptq_triangle_factor(&wanted.triangle, hessian, key.order,
                                                              key.damp, key.shrink, cancel)
                                        : ptq_triangle_copy(&wanted.triangle, hessian);
        if (status != PTQ_OK)
            return status;
        if (key.factored)
            *seconds = omp_get_wtime() - start;
        place = hessian->kept_count++;
    }
    memmove(hessian->kept + 1, hessian->kept, place * sizeof wanted);
    hessian->kept[0] = wanted;
    *triangle = &hessian->kept[0].triangle;
    return PTQ_OK;
}
