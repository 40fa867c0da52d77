#include "tui/scheme_steps.h"

#include "base/memory.h"

enum { USUAL_GROUP = 64 };

/* The nearest rung beyond `value`, which may lie between rungs; `value` at the ladder's end. */
static double climb(const double *rungs, size_t count, double value, int step) {
    for (size_t i = 0; i < count; i++) {
        double rung = rungs[step > 0 ? i : count - 1 - i];
        if ((rung - value) * step > 0)
            return rung;
    }
    return value;
}

static size_t go_round(size_t index, size_t count, int step) {
    return (index + (step > 0 ? 1 : count - 1)) % count;
}

void step_bits(PtqScheme *scheme, int step) {
    static const double widths[] = {2, 3, 4, 5, 6, 7, 8};
    scheme->bits = (int)climb(widths, COUNT_OF(widths), scheme->bits, step);
}

void step_group_size(PtqScheme *scheme, int step) {
    static const double sizes[] = {8, 16, 32, 64, 128, 256, 512, 1024};
    scheme->group = scheme->granularity == PTQ_GROUP
                        ? (size_t)climb(sizes, COUNT_OF(sizes), (double)scheme->group, step)
                        : USUAL_GROUP;
    scheme->granularity = PTQ_GROUP;
}

void step_damping(PtqScheme *scheme, int step) {
    static const double shares[] = {0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3};
    scheme->damp = climb(shares, COUNT_OF(shares), scheme->damp, step);
}

void step_granularity(PtqScheme *scheme, int step) {
    static const PtqGranularity ring[] = {PTQ_GROUP, PTQ_ROW, PTQ_TENSOR, PTQ_COLUMN};
    size_t at = 0;
    while (at + 1 < COUNT_OF(ring) && ring[at] != scheme->granularity)
        at++;
    scheme->granularity = ring[go_round(at, COUNT_OF(ring), step)];
    scheme->group = scheme->granularity == PTQ_GROUP ? USUAL_GROUP : 0;
}

void step_clip(PtqScheme *scheme, int step) {
    static const PtqClip ring[] = {
        {PTQ_CLIP_NONE, 0},    {PTQ_CLIP_MSE, 0},     {PTQ_CLIP_ACT, 0},
        {PTQ_CLIP_RATIO, 0.9}, {PTQ_CLIP_RATIO, 0.8}, {PTQ_CLIP_PERCENTILE, 99.9},
    };
    size_t at = 0; /* a typed value counts as the last stop of its mode that is not below it */
    for (size_t i = 1; i < COUNT_OF(ring); i++)
        if (ring[i].mode == scheme->clip.mode && (!at || ring[i].value >= scheme->clip.value))
            at = i;
    scheme->clip = ring[go_round(at, COUNT_OF(ring), step)];
}

void step_method(PtqScheme *scheme, int step) {
    (void)step;
    scheme->method = scheme->method == PTQ_GPTQ ? PTQ_RTN : PTQ_GPTQ;
}

void step_symmetry(PtqScheme *scheme, int step) {
    (void)step;
    scheme->symmetric = !scheme->symmetric;
}

void step_order(PtqScheme *scheme, int step) {
    (void)step;
    scheme->order = scheme->order == PTQ_ORDER_ACT ? PTQ_ORDER_NATURAL : PTQ_ORDER_ACT;
}
