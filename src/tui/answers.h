/* What the worker has sent, kept so that going back to a page or a scheme costs nothing. */
#pragma once

#include "stats/summary.h"
#include "study/worker.h"

typedef struct {
    void *data;      /* NULL until it arrives */
    Summary summary; /* of a profile that has rows */
    bool failed;
    char problem[160]; /* why a look failed */
} Answer;

/* Takes the event's data, or marks the event as failed. */
void answer_take(Answer *answer, Event *event);
void answer_clear(Answer *answer);

enum { KEPT_ANSWERS = 2 * REQUEST_MAX_LOOKS };

typedef struct {
    char text[PTQ_SCHEME_TEXT + 8];
} LookKey;

typedef struct {
    struct {
        LookKey key;
        uint64_t used; /* 0 for an empty slot; the lowest gives way */
        Answer answer;
    } slots[KEPT_ANSWERS];
    uint64_t clock;
} Answers;

void answers_take(Answers *answers, Event *event);
void answers_clear(Answers *answers);
/* An empty answer for a look that has none. */
const Answer *answers_find(const Answers *answers, const Look *look);
/* Whether the look has its data, which is then the last to give way. */
bool answers_keep(Answers *answers, const Look *look);
