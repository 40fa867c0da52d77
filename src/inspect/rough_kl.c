#include "inspect/rough_kl.h"

#include <gsl/gsl_sort_double.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "eval/prepared_layer.h"
#include "format/tensor.h"
#include "forward/pointwise.h"
#include "inspect/error_feedback.h"
#include "ptq/activations.h"

enum { SAMPLED_ROWS = 128, SAMPLED_EXPERT_ROWS = 16 };

typedef struct {
    const Model *model;
    const Layer *layer;
    const PtqScheme *scheme;
    LayerTokens tokens;
    size_t rows; /* in the sample */
    size_t chosen[SAMPLED_ROWS];
    double stands_for[SAMPLED_ROWS];
    /* [rows + 2, columns]. Where rows share scales, the last two are each column's ends. */
    float *weights;
    float *errors;            /* Ŵ − W, with the same rows */
    float *rescaled;          /* the inputs, under `smooth` or `awq`; else NULL */
    double *diagonal, *later; /* [columns] of H: whole, and without first tokens */
} Sample;

static double loss_weight(const Sample *s, size_t token, size_t row) {
    if (!s->tokens.gradients)
        return s->tokens.squares[row] * s->tokens.shares[token].share;
    double gradient = s->tokens.gradients[token * s->layer->rows + row];
    return gradient * gradient;
}

/* Half by Σ g², and half by Σ g²·‖x‖², as GPTQ removes an unknown part of a large x. */
static void weigh_rows(const Sample *s, double *plain, double *by_size) {
    size_t rows = s->layer->rows, columns = s->layer->columns;
    double total = 0, total_by_size = 0;
    for (size_t t = 0; t < s->tokens.count; t++) {
        const float *x = s->tokens.inputs + t * columns;
        double size = dot_row(x, x, columns);
        for (size_t r = 0; r < rows; r++) {
            double weight = loss_weight(s, t, r);
            plain[r] += weight;
            by_size[r] += weight * size;
        }
    }
    for (size_t r = 0; r < rows; r++) {
        total += plain[r];
        total_by_size += by_size[r];
    }
    for (size_t r = 0; total_by_size > 0 && r < rows; r++)
        plain[r] += by_size[r] * (total / total_by_size);
}

/* By priority sampling. */
static bool choose_rows(Sample *s, Error *error) {
    size_t rows = s->layer->rows, best[SAMPLED_ROWS + 1];
    AUTO_FREE double *importance = memory_new(rows, 2 * sizeof *importance, error);
    if (!importance)
        return false;
    double *priority = importance + rows;
    weigh_rows(s, importance, priority);
    for (size_t r = 0; r < rows; r++)
        priority[r] = importance[r] / even_draw(r);
    s->rows = size_min(rows, layer_is_expert(s->layer) ? SAMPLED_EXPERT_ROWS : SAMPLED_ROWS);
    gsl_sort_largest_index(best, size_min(rows, s->rows + 1), priority, 1, rows);
    double threshold = rows > s->rows ? priority[best[s->rows]] : 0;
    for (size_t i = 0; i < s->rows; i++) {
        s->chosen[i] = best[i];
        s->stands_for[i] = importance[best[i]] > 0 ? fmax(1, threshold / importance[best[i]]) : 0;
    }
    return true;
}

static bool rows_share_scales(const PtqScheme *scheme) {
    return ptq_scheme_rounds(scheme) &&
           (scheme->granularity == PTQ_TENSOR || scheme->granularity == PTQ_COLUMN);
}

/* Widens ends[2, columns], each column's least and greatest value, to cover these rows. */
static void add_ends(float *ends, const float *values, size_t rows, size_t columns) {
    for (const float *row = values; row < values + rows * columns; row += columns)
        for (size_t c = 0; c < columns; c++) {
            ends[c] = row[c] < ends[c] ? row[c] : ends[c];
            ends[columns + c] = row[c] > ends[columns + c] ? row[c] : ends[columns + c];
        }
}

static bool read_rows(Sample *s, Error *error) {
    const Layer *layer = s->layer;
    size_t columns = layer->columns;
    bool needs_ends = rows_share_scales(s->scheme) || s->scheme->smooth > 0;
    s->weights = memory_new(s->rows + 2, columns * sizeof(float), error);
    if (!s->weights)
        return false;
    if (!needs_ends && !layer->transposed) {
        for (size_t i = 0; i < s->rows; i++)
            if (!tensor_read_rows(layer->weight, s->chosen[i], 1, s->weights + i * columns, error))
                return false;
        return true;
    }
    AUTO_FREE float *whole = layer_load(layer, error);
    if (!whole)
        return false;
    for (size_t i = 0; i < s->rows; i++)
        memcpy(s->weights + i * columns, whole + s->chosen[i] * columns, columns * sizeof *whole);
    add_ends(s->weights + s->rows * columns, whole, layer->rows, columns);
    return true;
}

static void find_diagonals(const Sample *s) {
    size_t columns = s->layer->columns;
    memset(s->diagonal, 0, 2 * columns * sizeof *s->diagonal);
    for (size_t t = 0; t < s->tokens.count; t++) {
        const float *x = s->tokens.inputs + t * columns;
        double *sums = s->tokens.shares[t].is_first ? s->diagonal : s->later;
        double share = s->tokens.shares[t].share;
        for (size_t c = 0; c < columns; c++)
            sums[c] += share * x[c] * x[c];
    }
    for (size_t c = 0; c < columns; c++)
        s->diagonal[c] += s->later[c];
}

/* `room` is [2, columns] of zeros. */
static void find_smoothing(const Sample *s, float *room, float *divisors) {
    size_t columns = s->layer->columns;
    const float *ends = s->weights + s->rows * columns;
    add_ends(room, s->tokens.inputs, s->tokens.count, columns);
    for (size_t c = 0; c < columns; c++) {
        room[c] = fmaxf(-room[c], room[columns + c]);
        room[columns + c] = fmaxf(-ends[c], ends[columns + c]);
    }
    ptq_smoothing(room, room + columns, columns, s->scheme->smooth, divisors);
}

static void find_awq(const Sample *s, float *divisors) {
    size_t columns = s->layer->columns;
    for (size_t c = 0; c < columns; c++) {
        double energy = 0;
        for (size_t i = 0; i < s->rows; i++)
            energy += (double)s->weights[i * columns + c] * s->weights[i * columns + c];
        double ratio = s->later[c] / energy;
        divisors[c] = isnormal(ratio) ? (float)pow(ratio, s->scheme->awq / 2) : 1;
    }
}

/* With factors from this layer alone, not from all that read its input. */
static bool rescale(Sample *s, Error *error) {
    size_t columns = s->layer->columns;
    if (!ptq_scheme_rescales(s->scheme))
        return true;
    AUTO_FREE float *divisors = memory_new(columns, 3 * sizeof *divisors, error);
    s->rescaled = memory_floats(s->tokens.count, columns, error);
    if (!divisors || !s->rescaled)
        return false;
    if (s->scheme->smooth > 0)
        find_smoothing(s, divisors + columns, divisors);
    else
        find_awq(s, divisors);
    for (size_t i = 0; i < s->rows + 2; i++)
        multiply_row(s->weights + i * columns, divisors, columns, s->weights + i * columns);
    for (size_t c = 0; c < columns; c++)
        divisors[c] = 1 / divisors[c];
    for (size_t at = 0; at < s->tokens.count * columns; at += columns)
        multiply_row(s->tokens.inputs + at, divisors, columns, s->rescaled + at);
    s->tokens.inputs = s->rescaled;
    find_diagonals(s);
    return true;
}

/* Rounds values[rows, columns] to nearest, into `rounded`. Scale searches see H's diagonal, or
 * without one count all columns alike. */
static bool round_rows(const Sample *s, const float *values, size_t rows, float *rounded,
                       Error *error) {
    size_t columns = s->layer->columns;
    PtqScheme scheme = ptq_scheme_weights_only(s->scheme);
    scheme.method = PTQ_RTN;
    scheme.fisher = scheme.coupled = false;
    scheme.shrink = 0;
    bool weighs = ptq_scheme_needs_inputs(&scheme);
    AUTO_FREE float *diagonal = memory_floats(columns, 1, error);
    if (!diagonal)
        return false;
    for (size_t c = 0; c < columns; c++)
        diagonal[c] = s->diagonal ? (float)s->diagonal[c] : 1;
    PtqHessian *hessian = NULL;
    PtqWeights *weights = NULL;
    PtqResult result = {0};
    PtqStatus status = weighs ? ptq_hessian_of_diagonal(&hessian, diagonal, columns) : PTQ_OK;
    if (status == PTQ_OK)
        status =
            ptq_weights_new(&weights, values, rows, columns, layer_scale_type(s->model, s->layer));
    if (status == PTQ_OK)
        status = ptq_quantize(weights, hessian, &scheme, PTQ_WANT_VALUES | PTQ_SKIP_OUTPUT_ERROR,
                              (PtqCancel){0}, &result);
    if (status == PTQ_OK)
        memcpy(rounded, result.values, rows * columns * sizeof *rounded);
    ptq_result_free(&result);
    ptq_weights_free(weights);
    ptq_hessian_free(hessian);
    return layer_check(s->layer, status, error);
}

static bool find_errors(Sample *s, Error *error) {
    s->errors = memory_floats(s->rows + 2, s->layer->columns, error);
    if (!s->errors || !round_rows(s, s->weights, s->rows + (rows_share_scales(s->scheme) ? 2 : 0),
                                  s->errors, error))
        return false;
    add_scaled_row(s->weights, -1, s->rows * s->layer->columns, s->errors);
    return true;
}

/* GPTQ fits each column to those after it, from m of them on T tokens, so on other tokens it misses
 * by T / (T − m) times as much. This is the mean over the columns. */
static double overfitting(size_t columns, size_t tokens) {
    const double most_share = 0.8; /* beyond which damping holds it back */
    double share = fmin((double)columns / (double)tokens, most_share);
    return -log1p(-share) / share;
}

static bool imitate_gptq(const Sample *s, const Progress *progress, Error *error) {
    if (!ptq_scheme_needs_factor(s->scheme))
        return true;
    InputTokens input = {s->tokens.inputs,  s->tokens.shares, s->tokens.count,
                         s->layer->columns, s->diagonal,      s->later};
    LowRankHessian hessian;
    bool ok = low_rank_fit(&hessian, &input, s->scheme, progress, error) &&
              error_feedback_apply(&hessian, s->errors, s->rows, error);
    low_rank_free(&hessian);
    size_t size = s->rows * s->layer->columns;
    scale_row(s->errors, (float)sqrt(overfitting(s->layer->columns, s->tokens.calibrated)), size,
              s->errors);
    return ok;
}

/* Rounds x[count, columns] in place, on a grid that is calibrated on those tokens. */
static bool round_activations(const Sample *s, float *x, Error *error) {
    PtqActivationGrid grid;
    PtqStatus status =
        ptq_activation_grid(&grid, s->scheme, x, s->tokens.count, s->layer->columns, NULL,
                            layer_scale_type(s->model, s->layer), (PtqCancel){0});
    if (!layer_check(s->layer, status, error))
        return false;
    ptq_activation_round(&grid, x, s->tokens.count, NULL, x);
    ptq_activation_grid_free(&grid);
    return true;
}

/* Adds ½·Σ g²·d², where d = Δ·x̂ + W·(x̂ − x). */
static bool add_changes(const Sample *s, double *kl, const Progress *progress, Error *error) {
    size_t count = s->tokens.count, columns = s->layer->columns, rows = s->rows;
    bool rounds = ptq_scheme_rounds_activations(s->scheme) && !layer_is_table(s->layer);
    AUTO_FREE float *changes = memory_new(2 * count, rows * sizeof *changes, error);
    AUTO_FREE float *rounded =
        memory_copy_floats(s->tokens.inputs, rounds ? count * columns : 0, error);
    if (!changes || !rounded || (rounds && !round_activations(s, rounded, error)))
        return false;
    if (!linear_forward((Linear){s->errors, NULL, rows, columns},
                        rounds ? rounded : s->tokens.inputs, count, changes, progress, error))
        return false;
    float *of_inputs = changes + count * rows;
    if (rounds) {
        add_scaled_row(s->tokens.inputs, -1, count * columns, rounded);
        if (!linear_forward((Linear){s->weights, NULL, rows, columns}, rounded, count, of_inputs,
                            progress, error))
            return false;
    }
    for (size_t t = 0; t < count; t++)
        for (size_t i = 0; i < rows; i++) {
            double change = changes[t * rows + i] + of_inputs[t * rows + i];
            *kl += 0.5 * s->stands_for[i] * loss_weight(s, t, s->chosen[i]) * change * change;
        }
    return true;
}

bool rough_kl(const Model *model, size_t layer, const PtqScheme *scheme, const LayerTokens *tokens,
              double *kl, const Progress *progress, Error *error) {
    Sample s = {model, &model->layers[layer], scheme, .tokens = *tokens};
    *kl = 0;
    if (tokens->count == 0)
        return true;
    s.diagonal = memory_new(s.layer->columns, 2 * sizeof(double), error);
    if (!s.diagonal)
        return false;
    s.later = s.diagonal + s.layer->columns;
    find_diagonals(&s);
    bool ok = choose_rows(&s, error) && read_rows(&s, error);
    ok = ok && rescale(&s, error);
    ok = ok && find_errors(&s, error) && progress_poll(progress, error);
    ok = ok && imitate_gptq(&s, progress, error);
    ok = ok && add_changes(&s, kl, progress, error);
    free(s.diagonal);
    free(s.weights);
    free(s.errors);
    free(s.rescaled);
    return ok;
}

bool rough_look_up_kl(const Model *model, size_t layer, const PtqScheme *scheme,
                      const LayerTokens *tokens, double *kl, Error *error) {
    Sample s = {model, &model->layers[layer], scheme, .tokens = *tokens};
    size_t columns = s.layer->columns;
    AUTO_FREE float *rounded = memory_floats(tokens->count, columns, error);
    AUTO_FREE double *squares = memory_new(columns, sizeof *squares, error);
    if (!rounded || !squares || !round_rows(&s, tokens->inputs, tokens->count, rounded, error))
        return false;
    if (ptq_scheme_rounds_activations(scheme) && !round_activations(&s, rounded, error))
        return false;
    add_squares(squares, tokens->gradients, tokens->count, columns);
    *kl = 0;
    for (size_t t = 0; t < tokens->count; t++)
        for (size_t c = 0; c < columns; c++) {
            double change = rounded[t * columns + c] - tokens->inputs[t * columns + c];
            *kl += 0.5 * squares[c] * tokens->shares[t].share * change * change;
        }
    return true;
}
