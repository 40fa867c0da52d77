#include "tui/answers.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static bool holds_profile(const Event *event) {
    return event->kind != EVENT_LOOK || event->look.kind == LOOK_SMOOTHED_WEIGHTS ||
           event->look.kind == LOOK_ACTIVATIONS;
}

void answer_take(Answer *answer, Event *event) {
    answer_clear(answer);
    const Profile *profile = !event->failed && holds_profile(event) ? event->data : NULL;
    if (profile && profile->rows > 0 &&
        !profile_summarize(profile, &answer->summary, &event->error))
        event->failed = true;
    answer->failed = event->failed;
    if (!event->failed) {
        answer->data = event->data;
        event->data = NULL;
    } else if (event->kind == EVENT_LOOK) {
        text_format(answer->problem, sizeof answer->problem, "%s", event->error.message);
    }
}

void answer_clear(Answer *answer) {
    free(answer->data);
    *answer = (Answer){0};
}

static LookKey key_of(const Look *look) {
    LookKey key;
    char scheme[PTQ_SCHEME_TEXT];
    text_format(key.text, sizeof key.text, "%d %d %s", (int)look->kind, (int)look->part,
                ptq_scheme_format(&look->scheme, scheme));
    return key;
}

/* KEPT_ANSWERS where there is none. */
static size_t find_slot(const Answers *answers, const Look *look) {
    LookKey key = key_of(look);
    size_t slot = 0;
    while (slot < KEPT_ANSWERS && strcmp(answers->slots[slot].key.text, key.text) != 0)
        slot++;
    return slot;
}

void answers_take(Answers *answers, Event *event) {
    size_t slot = find_slot(answers, &event->look);
    if (slot == KEPT_ANSWERS) {
        slot = 0;
        for (size_t i = 1; i < KEPT_ANSWERS; i++)
            if (answers->slots[i].used < answers->slots[slot].used)
                slot = i;
    }
    answers->slots[slot].key = key_of(&event->look);
    answers->slots[slot].used = ++answers->clock;
    answer_take(&answers->slots[slot].answer, event);
}

void answers_clear(Answers *answers) {
    for (size_t i = 0; i < KEPT_ANSWERS; i++)
        answer_clear(&answers->slots[i].answer);
    memset(answers, 0, sizeof *answers);
}

const Answer *answers_find(const Answers *answers, const Look *look) {
    static const Answer none;
    size_t slot = find_slot(answers, look);
    return slot < KEPT_ANSWERS ? &answers->slots[slot].answer : &none;
}

bool answers_keep(Answers *answers, const Look *look) {
    size_t slot = find_slot(answers, look);
    if (slot == KEPT_ANSWERS || !answers->slots[slot].answer.data)
        return false;
    answers->slots[slot].used = ++answers->clock;
    return true;
}
