/* One layer's predicted KL, roughly: from a few hundred tokens and a sample of its rows. */
#pragma once

#include "inspect/low_rank.h"
#include "model/model.h"

/* What a layer saw of the tokens. */
typedef struct {
    size_t count;
    size_t calibrated; /* the tokens that the final rounding will be fitted to */
    const TokenShare *shares;
    const float *inputs;    /* [count, columns] */
    const float *gradients; /* [count, rows], of the loss weighted by the shares; or NULL, and: */
    const double *squares;  /* [rows]: each output's mean squared gradient */
} LayerTokens;

bool rough_kl(const Model *model, size_t layer, const PtqScheme *scheme, const LayerTokens *tokens,
              double *kl, const Progress *progress, Error *error);

/* Of a table's look-ups: the inputs are the vectors, and the gradients are of those. */
bool rough_look_up_kl(const Model *model, size_t layer, const PtqScheme *scheme,
                      const LayerTokens *tokens, double *kl, Error *error);
