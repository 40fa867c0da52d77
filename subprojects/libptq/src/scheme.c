/* What a scheme means. Its spelling is in scheme_text.c. */
#include "ptq/scheme.h"

#include <math.h>

PtqScheme ptq_scheme_default(void) {
    return (PtqScheme){.method = PTQ_GPTQ, .bits = 4, .granularity = PTQ_ROW, .damp = 0.01};
}

static const char *clip_problem(PtqClip clip) {
    if ((unsigned)clip.mode > PTQ_CLIP_ACT)
        return "the clipping mode is unknown";
    if (clip.mode == PTQ_CLIP_RATIO && !(clip.value > 0 && clip.value < 1))
        return "a clipping ratio lies between 0 and 1";
    if (clip.mode == PTQ_CLIP_PERCENTILE && !(clip.value > 0 && clip.value < 100))
        return "a clipping percentile lies between 0 and 100";
    return NULL;
}

const char *ptq_scheme_problem(const PtqScheme *scheme) {
    if ((unsigned)scheme->method > PTQ_KEEP)
        return "the method is unknown";
    if (scheme->method == PTQ_KEEP)
        return NULL;
    if ((scheme->bits < 2 || scheme->bits > 8) && scheme->bits != PTQ_UNROUNDED)
        return "weights take 2 to 8 bits, or 16 to stay unrounded";
    if ((unsigned)scheme->granularity > PTQ_GROUP)
        return "the granularity is unknown";
    if (scheme->granularity == PTQ_GROUP && scheme->group == 0)
        return "a group holds at least one input";
    if ((unsigned)scheme->order > PTQ_ORDER_NATURAL)
        return "the column order is unknown";
    if (!(scheme->damp >= 0 && scheme->damp <= 1))
        return "damping is a share from 0 to 1";
    return clip_problem(scheme->clip);
}

bool ptq_scheme_rounds(const PtqScheme *scheme) {
    return scheme->method != PTQ_KEEP && scheme->bits != PTQ_UNROUNDED;
}

bool ptq_scheme_needs_hessian(const PtqScheme *scheme) {
    return ptq_scheme_rounds(scheme) &&
           (scheme->method == PTQ_GPTQ || scheme->clip.mode == PTQ_CLIP_ACT);
}

static double scale_count(const PtqScheme *scheme, double rows, double columns) {
    switch (scheme->granularity) {
    case PTQ_ROW:
        return rows;
    case PTQ_COLUMN:
        return columns;
    case PTQ_GROUP:
        return rows * ceil(columns / (double)scheme->group);
    case PTQ_TENSOR:
        break;
    }
    return 1;
}

double ptq_scheme_bits(const PtqScheme *scheme, size_t rows, size_t columns, int stored_bits) {
    double weights = (double)rows * (double)columns;
    if (!ptq_scheme_rounds(scheme))
        return weights * stored_bits;
    int grid_bits = 16 + (scheme->symmetric ? 0 : scheme->bits);
    return weights * scheme->bits + scale_count(scheme, (double)rows, (double)columns) * grid_bits;
}
