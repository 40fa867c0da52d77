#include "plan/menu.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

Ladder ladder_default(void) {
    static const int widths[] = {2, 3, 4, 5, 6, 8};
    Ladder ladder = {0};
    PtqScheme scheme = ptq_scheme_default();
    scheme.granularity = PTQ_GROUP;
    scheme.group = 64;
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        scheme.bits = widths[i];
        ladder_add(&ladder, &scheme);
    }
    return ladder;
}

static size_t ladder_find(const Ladder *ladder, const PtqScheme *scheme) {
    size_t i = 0;
    while (i < ladder->count && !ptq_scheme_equal(&ladder->schemes[i], scheme))
        i++;
    return i;
}

bool ladder_add(Ladder *ladder, const PtqScheme *scheme) {
    if (ladder_find(ladder, scheme) < ladder->count)
        return true;
    if (ladder->count == MENU_CHOICES)
        return false;
    ladder->schemes[ladder->count++] = *scheme;
    return true;
}

static size_t menu_size(const Model *model) {
    return sizeof(Menu) + model->layer_count * sizeof(MenuEntry);
}

Menu *menu_new(const Model *model, Error *error) {
    Menu *menu = memory_new(1, menu_size(model), error);
    if (menu)
        menu->model = model;
    return menu;
}

Menu *menu_copy(const Menu *menu, Error *error) {
    Menu *copy = menu_new(menu->model, error);
    return copy ? memcpy(copy, menu, menu_size(menu->model)) : NULL;
}

void menu_offer(Menu *menu, size_t layer, const Ladder *ladder) {
    MenuEntry *entry = &menu->layers[layer];
    entry->ladder.count = 0;
    for (size_t i = 0; i < ladder->count; i++) {
        PtqScheme fitted = scheme_fit(menu->model, layer, &ladder->schemes[i]);
        ladder_add(&entry->ladder, &fitted);
        entry->kl[i] = NAN;
    }
}

void menu_pin(Menu *menu, size_t layer, const PtqScheme *scheme, double kl) {
    menu->layers[layer] = (MenuEntry){{{*scheme}, 1}, {kl}};
}

double menu_kl(const Menu *menu, size_t layer, const PtqScheme *scheme) {
    const MenuEntry *entry = &menu->layers[layer];
    size_t i = ladder_find(&entry->ladder, scheme);
    return scheme->method == PTQ_KEEP ? 0 : i < entry->ladder.count ? entry->kl[i] : NAN;
}
