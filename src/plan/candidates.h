/* The schemes that each layer may take, and what each is predicted to cost. */
#pragma once

#include "plan/effort.h"
#include "plan/plan.h"

typedef struct {
    bool is_pinned;
    SchemeList choices;           /* empty for a layer that stays as it is */
    double kl[SCHEME_LIST_LIMIT]; /* NaN until scored */
} LayerCandidates;

/* One allocation, released with free. */
typedef struct {
    const Model *model;
    const Target *target; /* `any` unless the maker sets it; plans inherit it */
    Effort effort;        /* added to what is offered; pins stay as they are */
    bool sums_suffice;    /* for a tied stack of experts, so that a sample of it is scored */
    bool samples_suffice; /* for a layer, so that a sample of its rows is scored */
    LayerCandidates layers[];
} Candidates;

Candidates *candidates_new(const Model *model, Error *error);
Candidates *candidates_copy(const Candidates *candidates, Error *error);

/* Offers each layer in the plan's scope its scheme there. */
Candidates *candidates_of_plan(const Plan *plan, Error *error);

/* Both replace the layer's choices: with the scheme list (NULL for the target's own), as near as
 * the layer can take each scheme, or with exactly one scheme. A pin also holds for the layers that
 * the target ties to this one. */
void candidates_offer(Candidates *candidates, size_t layer, const SchemeList *choices);
void candidates_pin(Candidates *candidates, size_t layer, const PtqScheme *scheme, double kl);

/* For a caller that pins the tied layers itself. */
void candidates_pin_alone(Candidates *candidates, size_t layer, const PtqScheme *scheme, double kl);

/* Before scoring. Drops the layer's choices of fewer bits; if that leaves none, it gets FP8 in
 * place of FP4, or else scheme_at_floor. A layer without choices stays so. The caller raises the
 * tied layers too. */
void candidates_raise(Candidates *candidates, size_t layer, int floor);

/* Keeping a layer meets any floor. */
bool scheme_meets_floor(const PtqScheme *scheme, int floor);
/* The smallest of the target's choices for the layer that meets the floor, or else keep. */
PtqScheme scheme_at_floor(const Target *target, const Model *model, size_t layer, int floor);

/* After the pins and before scoring. An awq that only the effort asked for gives way to a layer
 * that shares the input and cannot take it. */
void candidates_settle_awq(Candidates *candidates);

/* One more choice, fitted as candidates_offer does, unless the target cannot load it. */
void candidates_add(Candidates *candidates, size_t layer, const PtqScheme *scheme);

/* All that the layer's choices need of the gradients, as PTQ_NEEDS_ flags. */
unsigned candidates_gradient_needs(const Candidates *candidates, size_t layer);

/* NaN for a scheme that is not on the layer's scheme list or not scored; 0 for keep. */
double candidates_kl(const Candidates *candidates, size_t layer, const PtqScheme *scheme);
