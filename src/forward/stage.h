/* Runs one stage's program on a batch of windows, forward and backward. Its values stay inside:
 * callers ask for copies and for sums over tokens. */
#pragma once

#include "forward/precision.h"
#include "forward/substitute.h"
#include "model/model.h"
#include "stats/profile.h"
#include "stats/token_sample.h"

typedef struct Stage Stage;

/* `length` is the tokens in a window. `precision` is that of the layers' matmuls and of the Gram
 * matrices below; all else is F32. */
Stage *stage_new(const Model *model, size_t index, size_t length, Precision precision,
                 Error *error);
/* `substitutes` is by layer of the program, with NULL for one that runs as it is. The stage borrows
 * each, works in F32, and cannot run backward. */
Stage *stage_new_substituted(const Model *model, size_t index, size_t length,
                             const Substitute *const *substitutes, Error *error);
void stage_free(Stage *stage);

size_t stage_index(const Stage *stage);
/* The most windows that it takes at once. */
size_t stage_batch(size_t length);

/* Copies new values, in the form that a checkpoint stores, over a norm's weight or bias, or a
 * router's weight. */
void stage_set_vector(Stage *stage, size_t step, bool is_bias, const float *values);

/* Computes values 1 to `last` from x[windows · length, width]. NaN or infinity in the last value is
 * an error that names the module where it began. */
bool stage_forward(Stage *stage, const float *x, size_t windows, size_t last,
                   const Progress *progress, Error *error);

/* The last value that stage_backward, or an observer of the layers' inputs, reads. In most blocks
 * that leaves out the last layer and the sum after it. */
size_t stage_backward_needs(const Model *model, size_t stage);

/* After a forward run that far: the gradient of every value, from that of the last. Weights get
 * none. */
bool stage_backward(Stage *stage, const float *d_output, const Progress *progress, Error *error);

/* The rest are of the batch that ran last. `out` is [tokens, the value's width]. */
void stage_copy_value(const Stage *stage, size_t value, float *out);
void stage_copy_gradient(const Stage *stage, size_t value, float *out);

/* Sums over the tokens of one value. */
typedef struct {
    size_t value;
    Profile *first, *rest;             /* each window's first token, and the others */
    float *gram;                       /* as gram_add leaves it; NULL if it is not wanted */
    double *energies, *first_energies; /* Σ x² by channel: without the first tokens, and of those */
} ValueTally;

bool stage_add_tallies(const Stage *stage, ValueTally *tallies, size_t count, size_t first_token,
                       const Progress *progress, Error *error);

/* Adds Σ weights[t]·x·xᵀ of a value to the lower triangle of `gram`. */
bool stage_add_weighted_gram(const Stage *stage, size_t value, const float *weights, float *gram,
                             const Progress *progress, Error *error);

/* Of a value's gradient: norms[t] = ‖g‖; and Σ g·gᵀ, added likewise. */
void stage_gradient_norms(const Stage *stage, size_t value, float *norms);
bool stage_add_gradient_gram(const Stage *stage, size_t value, float *gram,
                             const Progress *progress, Error *error);

/* Offers each step's input and output gradient to its sample, where samples[step] is not NULL. */
void stage_sample_tokens(const Stage *stage, TokenSample *const *samples, const double *draws);

typedef struct {
    double weights, values; /* floats; the latter for a batch */
    double operations;      /* of a matmul, or their equal in time, for all the tokens */
} StageCost;

StageCost stage_cost(const Model *model, size_t stage, size_t length, size_t tokens);
