/* What calibration learns about each distinct input: H and its profiles, cached on disk. */
#pragma once

#include "calibrate/expert_tokens.h"
#include "ptq/quantize.h"
#include "stats/profile.h"

/* Shared by the layers that read it, together with the factors of its H. */
typedef struct {
    char name[48]; /* of its cache entry */
    size_t references;
    Blob blob, gram;
    size_t columns;
    const float
        *h; /* XᵀX / tokens, or an expert's blend, as in ptq/lower.h; see input_add_hessian */
    const float *diagonal;       /* [columns]: that of H, though summed apart from it */
    const Profile *first, *rest; /* each window's first token, and all the others */
    const double *energies;      /* [columns]: Σ x² over those others; zeros in a layer file */
    Blob activations;            /* X [tokens, columns], made on first use and never cached */
    size_t *token_numbers;       /* of X's rows, for an expert; else NULL */
    PtqHessian *hessian;         /* of `h`, made on first use */
} Input;

/* The rows of its X. */
static inline size_t input_tokens(const Input *input) {
    return input->first->rows + input->rest->rows;
}

/* What a job over the whole model leaves out, or keeps. None of it changes a result. */
typedef struct {
    bool defers_hessians; /* a block's H is gathered only when it is asked for */
    bool keeps_rounded;   /* the cache keeps rounded layers; see eval/rounded.h */
    bool thins_states;    /* the cache keeps only checkpoints of the hidden states */
    bool is_lean;         /* the cache holds the H, Fisher's H and G of one block at a time */
} Economy;

typedef struct {
    Stream stream;
    Economy economy;
    size_t seed;               /* of the labels behind its gradients */
    const Stream *unquantized; /* where its gradients come from, if `stream` is a changed model's */
    Input *recent;             /* kept for the next layer, which often shares it */
    ExpertTokens expert;       /* likewise */
} Calibration;

void calibration_close(Calibration *calibration);

/* These need model_has_input. */
size_t calibration_tokens(const Calibration *calibration, size_t layer);
/* Whether calibration_prepare has nothing to do. */
bool calibration_has(const Calibration *calibration, size_t layer);
/* Whether calibration_prepare leaves out the H of this stage's inputs. */
bool calibration_defers_hessians(const Calibration *calibration, size_t stage);
/* Of an input's cache entry, without H. */
size_t calibration_entry_size(size_t columns);

/* Gathers every input of the layer's stage, unless this one is cached. */
bool calibration_prepare(Calibration *calibration, size_t layer, const Progress *progress,
                         Error *error);

/* Prepares it if need be. The caller releases it. */
Input *calibration_input(Calibration *calibration, size_t layer, const Progress *progress,
                         Error *error);
/* For an expert's gate or up: the input of all the block's tokens, routed to it or not. For any
 * other layer, its own. */
Input *calibration_common_input(Calibration *calibration, size_t layer, const Progress *progress,
                                Error *error);
void input_release(Input *input);

/* Sets input->h, gathering it if need be. The input is this layer's. */
bool input_add_hessian(Calibration *calibration, size_t layer, Input *input,
                       const Progress *progress, Error *error);

/* Fills `lower` with an expert layer's H, or the one for `fisher`. */
bool calibration_expert_hessian(Calibration *calibration, size_t layer, bool by_gradient,
                                float *lower, const Progress *progress, Error *error);

/* The layer's X, which lives as long as its input. It is computed again from the cached input of
 * the stage. */
const float *calibration_activations(Calibration *calibration, size_t layer, Input *input,
                                     const Progress *progress, Error *error);

/* Both parts as one profile; the caller frees it. */
Profile *input_profile(const Input *input, Error *error);

/* Refuses a layer with too many inputs for its H to be held. */
bool calibration_check_width(const Layer *layer, Error *error);
