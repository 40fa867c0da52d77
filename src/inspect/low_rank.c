#include "inspect/low_rank.h"

#include <gsl/gsl_sort_double.h>
#include <string.h>

#include "base/memory.h"
#include "forward/matmul.h"
#include "forward/pointwise.h"

/* First tokens have directions of their own, as they are like no others. More directions than one
 * for TOKENS_A_DIRECTION would fit the tokens at hand, not the text. */
enum { FIRST_DIRECTIONS = 4, TOKENS_A_DIRECTION = 20, ITERATIONS = 2 };

#define LEAST_DAMPING 1e-3 /* which keeps error feedback within float32 */

typedef struct {
    const InputTokens *input;
    float *roots;   /* [count]: of the shares; 0 for a token that is left out */
    float *weights; /* [columns], which make weak channels count as much as strong ones */
    float *mixes;   /* [rank, count]: each direction as a mix of tokens */
} Search;

/* Gram–Schmidt, twice over. A row that adds nothing to the earlier ones becomes zero. */
static void orthonormalize(float *rows, size_t count, size_t width) {
    for (float *row = rows; row < rows + count * width; row += width) {
        float before = dot_row(row, row, width);
        for (int pass = 0; pass < 2; pass++)
            for (const float *earlier = rows; earlier < row; earlier += width)
                add_scaled_row(earlier, -dot_row(earlier, row, width), width, row);
        float after = dot_row(row, row, width);
        scale_row(row, after > 1e-10f * before ? 1 / sqrtf(after) : 0, width, row);
    }
}

static void multiply_rows(float *rows, size_t count, const float *factors, size_t width) {
    for (float *row = rows; row < rows + count * width; row += width)
        multiply_row(row, factors, width, row);
}

/* Subspace iteration, into found[rank, columns]. */
static bool find_directions(const Search *s, size_t rank, float *found, const Progress *progress,
                            Error *error) {
    size_t count = s->input->count, columns = s->input->columns;
    Linear tokens = {s->input->x, NULL, count, columns};
    for (size_t i = 0; i < rank * count; i++)
        s->mixes[i] = (float)(even_draw(i * i) - 0.5);
    for (int iteration = 0; rank > 0; iteration++) {
        multiply_rows(s->mixes, rank, s->roots, count);
        memset(found, 0, rank * columns * sizeof *found);
        if (!linear_backward(tokens, s->mixes, rank, found, progress, error))
            return false;
        if (iteration == ITERATIONS)
            break;
        multiply_rows(found, rank, s->weights, columns);
        if (!linear_forward(tokens, found, rank, s->mixes, progress, error))
            return false;
        multiply_rows(s->mixes, rank, s->roots, count);
        orthonormalize(s->mixes, rank, count);
    }
    return true;
}

/* Leaves in the search the first tokens, or the others, and gives their number. */
static size_t take_tokens(const Search *s, bool firsts, double unit) {
    size_t taken = 0;
    for (size_t t = 0; t < s->input->count; t++) {
        TokenShare token = s->input->shares[t];
        s->roots[t] = token.is_first == firsts ? (float)sqrt(token.share / unit) : 0;
        taken += token.is_first == firsts;
    }
    return taken;
}

static void find_order(const InputTokens *input, const PtqScheme *scheme, size_t *order) {
    size_t columns = input->columns, *rising = order + columns;
    bool is_sorted = scheme->order == PTQ_ORDER_ACT && !ptq_scheme_prunes(scheme);
    gsl_sort_index(rising, input->diagonal, 1, columns);
    for (size_t c = 0; c < columns; c++)
        order[c] = is_sorted ? rising[columns - 1 - c] : c;
}

bool low_rank_fit(LowRankHessian *hessian, const InputTokens *input, const PtqScheme *scheme,
                  const Progress *progress, Error *error) {
    size_t columns = input->columns, count = input->count;
    *hessian =
        (LowRankHessian){columns, .directions = memory_floats(columns, LOW_RANK_LIMIT, error),
                         .floors = memory_floats(columns, 1, error),
                         .order = memory_new(columns, 2 * sizeof(size_t), error)};
    AUTO_FREE float *found = memory_floats(LOW_RANK_LIMIT + 1, columns + count, error);
    if (!hessian->directions || !hessian->floors || !hessian->order || !found)
        return false;
    Search search = {input, .weights = found + LOW_RANK_LIMIT * columns};
    search.roots = search.weights + columns;
    search.mixes = search.roots + count;
    double unit = 0, damping = fmax(scheme->damp, LEAST_DAMPING);
    for (size_t c = 0; c < columns; c++)
        unit += input->diagonal[c] / (double)columns;
    unit = unit > 0 ? unit : 1;
    for (size_t c = 0; c < columns; c++)
        search.weights[c] = (float)(1 / (input->later[c] / unit + damping));

    size_t of_firsts = size_min(take_tokens(&search, true, unit), FIRST_DIRECTIONS);
    if (!find_directions(&search, of_firsts, found, progress, error))
        return false;
    size_t of_others = size_min(take_tokens(&search, false, unit) / TOKENS_A_DIRECTION,
                                LOW_RANK_LIMIT - of_firsts);
    if (!find_directions(&search, of_others, found + of_firsts * columns, progress, error))
        return false;

    size_t rank = hessian->rank = of_firsts + of_others;
    float kept = (float)sqrt(1 - scheme->shrink);
    for (size_t c = 0; c < columns; c++) {
        double rest = input->diagonal[c] / unit;
        for (size_t a = 0; a < rank; a++) {
            float value = hessian->directions[c * rank + a] = kept * found[a * columns + c];
            rest -= (double)value * value;
        }
        hessian->floors[c] = (float)(fmax(rest, 0) + damping);
    }
    find_order(input, scheme, hessian->order);
    return true;
}

void low_rank_free(LowRankHessian *hessian) {
    free(hessian->directions);
    free(hessian->floors);
    free(hessian->order);
}
