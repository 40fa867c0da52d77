#include "study/worker_errand.h"

#include <stdlib.h>

void errand_clear(Errand *errand) {
    free(errand->menu);
    plan_free(errand->plan);
    json_decref(errand->origin);
    *errand = (Errand){0};
}

static void drop(Errands *errands, ErrandKind kind) {
    errand_clear(&errands->slots[kind]);
    errands->due[kind] = false;
}

void errands_put(Errands *errands, const Errand *errand) {
    if (errand->kind == ERRAND_SAVE)
        drop(errands, ERRAND_DRAFT);
    drop(errands, errand->kind);
    errands->slots[errand->kind] = *errand;
    errands->due[errand->kind] = true;
}

bool errands_take(Errands *errands, ErrandKind kind, Errand *errand) {
    if (!errands->due[kind])
        return false;
    *errand = errands->slots[kind];
    errands->slots[kind] = (Errand){0};
    errands->due[kind] = false;
    return true;
}

void errands_clear(Errands *errands) {
    for (ErrandKind kind = 0; kind < ERRAND_KINDS; kind++)
        drop(errands, kind);
}
