/* The sums over a batch's tokens that observers ask of a stage. */
#include "forward/matmul.h"
#include "forward/operations.h"
#include "forward/pointwise.h"

bool stage_add_tallies(const Stage *stage, ValueTally *tallies, size_t count, size_t first_token,
                       const Progress *progress, Error *error) {
    size_t length = stage->length, tokens = stage->windows * length;
    for (size_t start = 0; start < tokens; start += length) {
        /* Last first: the widest input comes last in a block. */
#pragma omp parallel for schedule(dynamic)
        for (size_t i = 1; i <= count; i++) {
            ValueTally *tally = &tallies[count - i];
            size_t width = program_width(stage->program, tally->value);
            const float *x = stage->values[tally->value].data + start * width;
            profile_add(tally->first, x, 1, first_token + start);
            profile_add(tally->rest, x + width, length - 1, first_token + start + 1);
            add_squares(tally->first_energies, x, 1, width);
            add_squares(tally->energies, x + width, length - 1, width);
        }
        if (!progress_poll(progress, error))
            return false;
    }
    for (const ValueTally *tally = tallies; tally < tallies + count; tally++)
        if (tally->gram && !gram_add(tally->gram, stage->values[tally->value].data, tokens,
                                     program_width(stage->program, tally->value), stage->precision,
                                     progress, error))
            return false;
    return true;
}

bool stage_add_weighted_gram(const Stage *stage, size_t value, const float *weights, float *gram,
                             const Progress *progress, Error *error) {
    return gram_add_weighted(gram, stage->values[value].data, weights,
                             stage->windows * stage->length, program_width(stage->program, value),
                             stage->precision, progress, error);
}

void stage_gradient_norms(const Stage *stage, size_t value, float *norms) {
    row_norms(stage->values[value].gradient, stage->windows * stage->length,
              program_width(stage->program, value), norms);
}

bool stage_add_gradient_gram(const Stage *stage, size_t value, float *gram,
                             const Progress *progress, Error *error) {
    return gram_add(gram, stage->values[value].gradient, stage->windows * stage->length,
                    program_width(stage->program, value), stage->precision, progress, error);
}

void stage_sample_tokens(const Stage *stage, TokenSample *const *samples, const double *draws) {
    const Program *program = stage->program;
#pragma omp parallel for schedule(dynamic)
    for (size_t i = 0; i < program->count; i++)
        if (samples[i])
            token_sample_offer(samples[i], stage->values[program->steps[i].inputs[0]].data,
                               stage->values[i + 1].gradient, draws, stage->windows * stage->length,
                               stage->length);
}
