/* Small helpers for sizes, cancellation and failures on threads. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "ptq/runtime.h"

static inline size_t ptq_min(size_t a, size_t b) {
    return a < b ? a : b;
}

/* How many pieces of `size` cover `count`, which is not 0. */
static inline size_t ptq_pieces(size_t count, size_t size) {
    return (count - 1) / size + 1;
}

/* The state of work that several threads share. A failure or a cancellation stops them all. */
typedef struct {
    PtqCancel cancel;
    _Atomic PtqStatus status;
} PtqTeam;

static inline bool ptq_team_goes_on(PtqTeam *team) {
    PtqCancel cancel = team->cancel;
    if (team->status == PTQ_OK && cancel.cancelled && cancel.cancelled(cancel.context))
        team->status = PTQ_CANCELLED;
    return team->status == PTQ_OK;
}
