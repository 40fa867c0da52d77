/* What the user asked of a study. The strings are borrowed for the study's life. */
#pragma once

#include <math.h>
#include <stdint.h>

#include "base/json.h"
#include "base/text.h"
#include "cache/cache.h"
#include "calibrate/windows.h"
#include "forward/precision.h"
#include "plan/effort.h"
#include "store/settings.h"
#include "study/shard.h"

enum { DEFAULT_TOKENS = 16384, DEFAULT_EVAL_TOKENS = 8192, DEFAULT_SEQ_LEN = 512 };

typedef struct {
    const char *model;
    bool refresh;                   /* ask the Hub where the model's branch stands now */
    WordList calibration, held_out; /* files; none for the bundled text */
    const char *field;              /* to read in rows of JSON; NULL for the usual ones */
    size_t tokens, eval_tokens;     /* or ALL_TOKENS */
    size_t seq_len; /* 0 for the default, or the model's context if that is shorter */
    BosMode bos;
    const char *chat;      /* CHAT_AUTO or a format's name; NULL for none */
    const char *chat_date; /* for a template that prints one */
    bool assistant_only;   /* of the held-out conversations, only the assistant's turns count */
    const Target *target;  /* only what it can load is tried, planned or evaluated */
    Effort effort;
    Precision precision; /* of calibration and the backward passes */

    bool sequential; /* calibrate each block on the quantized blocks before it */
    bool embeddings; /* the tables and the head are in scope too */
    Shard shard;     /* the part of a sweep that this program does */
    size_t seed;
    size_t threads;               /* 0 for every core */
    const char *database, *cache; /* NULL for the XDG folders */
    double cache_limit;           /* in bytes; 0 for the default */
    bool weights_suffice;         /* the command has a use for a model without a tokenizer */
    const char *against;          /* a quantized file for the TUI to compare with, or NULL */
    const char *kind;             /* of the run in the history: "tui", "try", "eval" */
    /* The words, beside the model and its calibration, that ask for that run again; NULL if the
     * run itself says enough. */
    Json *request;
} StudyOptions;

/* `tokens` and `seq_len` are those of the calibration text as it was read. */
RunSettings study_run_settings(const StudyOptions *options, bool can_run, size_t tokens,
                               size_t seq_len);

static inline size_t study_cache_limit(const StudyOptions *options) {
    return options->cache_limit > 0 ? (size_t)fmin(options->cache_limit, 0x1p62)
                                    : CACHE_DEFAULT_LIMIT;
}

static inline StudyOptions study_options_default(void) {
    return (StudyOptions){.model = "demo",
                          .chat_date = CHAT_DEFAULT_DATE,
                          .target = &target_any,
                          .tokens = DEFAULT_TOKENS,
                          .eval_tokens = DEFAULT_EVAL_TOKENS};
}
