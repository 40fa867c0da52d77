/* The schemes that each layer may take, and what each is predicted to cost. */
#pragma once

#include "plan/plan.h"

typedef struct {
    Ladder ladder;           /* empty for a layer that stays as it is */
    double kl[MENU_CHOICES]; /* NaN until scored */
} MenuEntry;

/* One allocation, released with free. */
typedef struct {
    const Model *model;
    const Target *target; /* `any` unless the maker sets it; plans inherit it */
    MenuEntry layers[];
} Menu;

Menu *menu_new(const Model *model, Error *error);
Menu *menu_copy(const Menu *menu, Error *error);

/* Offers each layer in the plan's scope its scheme there. */
Menu *menu_of_plan(const Plan *plan, Error *error);

/* Both replace the layer's choices: with the ladder (NULL for the target's own), as near as the
 * layer can take each scheme, or with exactly one scheme. A pin also holds for the layers that the
 * target fuses with this one. */
void menu_offer(Menu *menu, size_t layer, const Ladder *ladder);
void menu_pin(Menu *menu, size_t layer, const PtqScheme *scheme, double kl);

/* NaN for a scheme that is not on the layer's ladder or not scored; 0 for keep. */
double menu_kl(const Menu *menu, size_t layer, const PtqScheme *scheme);
