/* The schemes that each layer may take, and what each is predicted to cost. */
#pragma once

#include "plan/plan.h"

enum { MENU_CHOICES = 32 };

typedef struct {
    PtqScheme schemes[MENU_CHOICES];
    size_t count;
} Ladder;

/* gptq,g64,asym at 2, 3, 4, 5, 6 and 8 bits. */
Ladder ladder_default(void);

/* Adds a scheme that is not there yet; false when the ladder is full. */
bool ladder_add(Ladder *ladder, const PtqScheme *scheme);

typedef struct {
    Ladder ladder;           /* empty for a layer that stays as it is */
    double kl[MENU_CHOICES]; /* NaN until scored */
} MenuEntry;

/* One allocation, released with free. */
typedef struct {
    const Model *model;
    MenuEntry layers[];
} Menu;

Menu *menu_new(const Model *model, Error *error);
Menu *menu_copy(const Menu *menu, Error *error);

/* Both replace the layer's choices: with the ladder, as near as the layer can take each scheme, or
 * with exactly one scheme. */
void menu_offer(Menu *menu, size_t layer, const Ladder *ladder);
void menu_pin(Menu *menu, size_t layer, const PtqScheme *scheme, double kl);

/* NaN for a scheme that is not on the layer's ladder or not scored; 0 for keep. */
double menu_kl(const Menu *menu, size_t layer, const PtqScheme *scheme);
