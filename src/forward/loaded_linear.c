#include "forward/loaded_linear.h"

#include "base/memory.h"
#include "format/tensor.h"

/* Widened at a time, within the first-level cache. */
enum { PIECE_ROWS = PTQ_BF16_BLOCK, PIECE_COLUMNS = 6 * PTQ_BF16_BLOCK };

void packed_input_release(PackedInput *input) {
    input->source = NULL;
    ptq_bf16_release(&input->packed);
}

bool loaded_linear_open(LoadedLinear *linear, const Tensor *tensor, bool transposed,
                        Precision precision, Error *error) {
    *linear = (LoadedLinear){tensor, transposed, .outputs = tensor->shape[transposed ? 1 : 0],
                             .inputs = tensor->shape[transposed ? 0 : 1]};
    if (precision == PRECISION_BF16)
        return tensor_check_float(tensor, error);
    linear->widened = tensor_load(tensor, transposed, error);
    return linear->widened != NULL;
}

void loaded_linear_close(LoadedLinear *linear) {
    free(linear->widened);
    ptq_bf16_release(&linear->forward);
    ptq_bf16_release(&linear->backward);
    *linear = (LoadedLinear){0};
}

/* False if the piece holds NaN or infinity. */
static bool pack_piece(const PtqBf16Operand *packed, const Tensor *tensor, PtqPiece piece) {
    _Alignas(64) float values[PIECE_ROWS * PIECE_COLUMNS];
    for (size_t r = 0; r < piece.rows; r++)
        tensor_widen(tensor, (piece.row + r) * tensor->shape[1] + piece.column, piece.columns,
                     values + r * piece.columns);
    ptq_bf16_fill(packed, piece, values, piece.columns);
    size_t count = piece.rows * piece.columns;
    return floats_find_not_finite(values, count) == count;
}

/* Unless that is done. */
static bool pack_weights(PtqBf16Operand *packed, const LoadedLinear *linear, bool is_forward,
                         Error *error) {
    if (packed->words)
        return true;
    const Tensor *tensor = linear->tensor;
    size_t rows = tensor->shape[0], columns = tensor->shape[1];
    PtqBf16Shape shape = {PTQ_RIGHT, is_forward != linear->transposed, rows, columns};
    if (!packed_reshape(packed, shape, error))
        return false;
    bool is_finite = true;
#pragma omp parallel for schedule(dynamic) reduction(&& : is_finite)
    for (size_t row = 0; row < rows; row += PIECE_ROWS)
        for (size_t column = 0; is_finite && column < columns; column += PIECE_COLUMNS)
            is_finite = pack_piece(packed, tensor,
                                   (PtqPiece){row, size_min(PIECE_ROWS, rows - row), column,
                                              size_min(PIECE_COLUMNS, columns - column)});
    if (is_finite)
        return true;
    ptq_bf16_release(packed);
    /* This fails, and names the place. */
    free(tensor_load(tensor, linear->transposed, error));
    return false;
}

static Linear widened_linear(const LoadedLinear *linear) {
    return (Linear){linear->widened, linear->bias, linear->outputs, linear->inputs};
}

static bool pack_input(PackedInput *input, const float *x, size_t tokens, size_t width,
                       Error *error) {
    if (input->source == x && input->packed.span == tokens && input->packed.depth == width)
        return true;
    bool ok = packed_fill(&input->packed, (PtqBf16Shape){PTQ_LEFT, false, tokens, width}, x, error);
    input->source = ok ? x : NULL;
    return ok;
}

bool loaded_linear_forward(LoadedLinear *linear, PackedInput *input, const float *x, size_t tokens,
                           float *y, const Progress *progress, Error *error) {
    if (linear->widened)
        return linear_forward(widened_linear(linear), x, tokens, y, progress, error);
    PtqBf16Product product = {&input->packed, &linear->forward, y, linear->outputs,
                              .adds = linear->bias != NULL};
    return pack_weights(&linear->forward, linear, true, error) &&
           pack_input(input, x, tokens, linear->inputs, error) &&
           packed_product(product, linear->bias, progress, error);
}

bool loaded_linear_backward(LoadedLinear *linear, PackedInput *input, const float *dy,
                            size_t tokens, float *dx, const Progress *progress, Error *error) {
    if (linear->widened)
        return linear_backward(widened_linear(linear), dy, tokens, dx, progress, error);
    input->source = NULL;
    PtqBf16Shape shape = {PTQ_LEFT, false, tokens, linear->outputs};
    PtqBf16Product product = {&input->packed, &linear->backward, dx, linear->inputs, .adds = true};
    return pack_weights(&linear->backward, linear, false, error) &&
           packed_fill(&input->packed, shape, dy, error) &&
           packed_product(product, NULL, progress, error);
}
