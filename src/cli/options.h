/* The table of options, which serves both parsing and the help. */
#pragma once

#include "cli/arguments.h"

typedef enum {
    TAKES_NOTHING,
    TAKES_WORD,
    TAKES_WORDS,
    TAKES_COUNT,
    TAKES_TOKENS,
    TAKES_NUMBER,
    TAKES_BYTES,
    TAKES_BYTES_WITH_UNIT, /* where a bare 50, meant as gigabytes, would do harm */
    TAKES_SIZES,
    TAKES_PRESET,
    TAKES_TARGET,
    TAKES_BOS,
    TAKES_CHAT,
    TAKES_DATE,
    TAKES_EFFORT,
    TAKES_PRECISION,
    TAKES_SHARD
} Takes;

typedef struct {
    const char *name;
    const char *value; /* its placeholder in the help */
    Takes takes;
    size_t offset;      /* of its field in Arguments */
    size_t least, most; /* for numbers */
    bool shared;        /* by all commands; else by those that list it */
    const char *help;
} Option;

/* Ends with a NULL name. */
extern const Option option_table[];

/* Stores one value; `text` is NULL for TAKES_NOTHING. */
bool option_store(const Option *option, const char *text, Arguments *arguments, Error *error);

/* Takes from the environment what no option has given. */
bool options_read_environment(Arguments *arguments, Error *error);

/* By the first `length` bytes of `word`; NULL if there is none. */
const Option *option_find(const char *word, size_t length);
/* `names` is written as " --scheme --layer ". */
bool option_is_among(const Option *option, const char *names);
bool option_suits(const Option *option, const Command *command);
bool option_takes_list(const Option *option);
/* Whether further values may follow the first. Sizes do for a command that lists " --size... ". */
bool option_goes_on(const Option *option, const Command *command);
bool option_given(const Arguments *arguments, const char *name);
