#include "plan/ladder.h"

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

size_t ladder_find(const Ladder *ladder, const PtqScheme *scheme) {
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
