#include "plan/menu.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "model/fold.h"

static size_t menu_size(const Model *model) {
    return sizeof(Menu) + model->layer_count * sizeof(MenuEntry);
}

Menu *menu_new(const Model *model, Error *error) {
    Menu *menu = memory_new(1, menu_size(model), error);
    if (menu)
        *menu = (Menu){model, &target_any};
    return menu;
}

Menu *menu_copy(const Menu *menu, Error *error) {
    Menu *copy = menu_new(menu->model, error);
    return copy ? memcpy(copy, menu, menu_size(menu->model)) : NULL;
}

Menu *menu_of_plan(const Plan *plan, Error *error) {
    Menu *menu = menu_new(plan->model, error);
    for (size_t i = 0; menu && i < plan->model->layer_count; i++)
        if (plan->in_scope[i])
            menu_pin(menu, i, &plan->schemes[i], NAN);
    if (menu)
        menu->target = plan->target;
    return menu;
}

void menu_offer(Menu *menu, size_t layer, const Ladder *ladder) {
    MenuEntry *entry = &menu->layers[layer];
    Ladder own = menu->target->ladder(menu->model, layer);
    ladder = ladder ? ladder : &own;
    entry->ladder.count = 0;
    for (size_t i = 0; i < ladder->count; i++) {
        PtqScheme fitted = scheme_fit(menu->model, layer, &ladder->schemes[i]);
        ladder_add(&entry->ladder, &fitted);
        entry->kl[i] = NAN;
    }
}

void menu_pin(Menu *menu, size_t layer, const PtqScheme *scheme, double kl) {
    PtqScheme pinned = *scheme;
    for (size_t i = 0; menu->target->fuses && i < menu->model->layer_count; i++)
        if (layers_share_input(menu->model, layer, i))
            menu->layers[i] = (MenuEntry){{{pinned}, 1}, {menu_kl(menu, i, &pinned)}};
    menu->layers[layer] = (MenuEntry){{{pinned}, 1}, {kl}};
}

double menu_kl(const Menu *menu, size_t layer, const PtqScheme *scheme) {
    const MenuEntry *entry = &menu->layers[layer];
    size_t i = ladder_find(&entry->ladder, scheme);
    return scheme->method == PTQ_KEEP ? 0 : i < entry->ladder.count ? entry->kl[i] : NAN;
}
