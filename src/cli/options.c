#include "cli/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

#define FIELD(name) offsetof(Arguments, name)

enum { TOKEN_LIMIT = 1 << 28, SEQ_LEN_LIMIT = 1 << 17, THREAD_LIMIT = 1024 };

// clang-format off
const Option options[] = {
    {"--scheme", "S...", TAKES_WORDS, FIELD(schemes), 0, 0, false, "a scheme, such as gptq,w4,g64,asym,clip=mse"},
    {"--layer", "GLOB", TAKES_WORDS, FIELD(layers), 0, 0, false, "only these layers; in the TUI, the one to open"},
    {"--except", "GLOB", TAKES_WORDS, FIELD(exceptions), 0, 0, false, "leave these layers as they are"},
    {"--ascii", "", TAKES_NOTHING, FIELD(ascii), 0, 0, false, "draw with ASCII only"},

    {"--calib", "FILE", TAKES_WORDS, FIELD(study.calibration), 0, 0, true, "calibration text (default: the bundled text)"},
    {"--tokens", "N", TAKES_TOKENS, FIELD(study.tokens), 2, TOKEN_LIMIT, true, "calibration tokens (16384)"},
    {"--text", "FILE", TAKES_WORDS, FIELD(study.held_out), 0, 0, true, "held-out text (default: the bundled text)"},
    {"--eval-tokens", "N|all", TAKES_TOKENS, FIELD(study.eval_tokens), 2, TOKEN_LIMIT, true, "held-out tokens (8192)"},
    {"--seq-len", "N", TAKES_COUNT, FIELD(study.seq_len), 2, SEQ_LEN_LIMIT, true, "tokens a window (512, or the model's context)"},
    {"--bos", "each|once|none", TAKES_BOS, FIELD(study.bos), 0, 0, true, "where the tokenizer's BOS token goes (each)"},
    {"--seed", "N", TAKES_COUNT, FIELD(study.seed), 0, UINT32_MAX, true, "seed of all sampling (0)"},
    {"--embeddings", "", TAKES_NOTHING, FIELD(study.embeddings), 0, 0, true, "take in the embedding tables and the head"},
    {"--threads", "N", TAKES_COUNT, FIELD(study.threads), 1, THREAD_LIMIT, true, "threads (every core)"},
    {"--db", "FILE", TAKES_WORD, FIELD(study.database), 0, 0, true, "history (~/.local/share/ptqlens/history.db)"},
    {"--cache", "DIR", TAKES_WORD, FIELD(study.cache), 0, 0, true, "cache (~/.cache/ptqlens)"},
    {"--json", "", TAKES_NOTHING, FIELD(json), 0, 0, true, "print one JSON object"},
    {"--csv", "", TAKES_NOTHING, FIELD(csv), 0, 0, true, "print CSV"},
    {"--help", "", TAKES_NOTHING, FIELD(help), 0, 0, true, "this help, or a command's"},
    {"--version", "", TAKES_NOTHING, FIELD(version), 0, 0, true, "the version and the kernels in use"},
    {0},
};
// clang-format on

bool parse_count(const char *text, const char *what, size_t least, size_t most, size_t *value,
                 Error *error) {
    errno = 0;
    *value = strtoull(text, NULL, 10);
    if (text[0] && !text[strspn(text, "0123456789")] && !errno && *value >= least && *value <= most)
        return true;
    return error_usage(error, "%s must be a whole number from %zu to %zu, not \"%s\"", what, least,
                       most, text);
}

static bool parse_bos(const char *text, BosMode *mode, Error *error) {
    for (size_t i = 0; i < COUNT_OF(bos_mode_names); i++)
        if (strcasecmp(text, bos_mode_names[i]) == 0) {
            *mode = (BosMode)i;
            return true;
        }
    return error_usage(error, "--bos must be each, once or none, not \"%s\"", text);
}

bool option_store(const Option *option, const char *text, Arguments *arguments, Error *error) {
    void *field = (char *)arguments + option->offset;
    if (option->takes == TAKES_NOTHING) {
        *(bool *)field = true;
        return true;
    }
    if (!text[0])
        return error_usage(error, "%s needs a value", option->name);
    switch (option->takes) {
    case TAKES_WORDS:
        return word_list_add(field, text) ||
               error_usage(error, "%s takes at most %d values", option->name, WORD_LIST_LIMIT);
    case TAKES_BOS:
        return parse_bos(text, field, error);
    case TAKES_TOKENS:
    case TAKES_COUNT:
        *(size_t *)field = ALL_TOKENS;
        return (option->takes == TAKES_TOKENS && strcasecmp(text, "all") == 0) ||
               parse_count(text, option->name, option->least, option->most, field, error);
    default:
        *(const char **)field = text;
        return true;
    }
}

bool option_suits(const Option *option, const Command *command) {
    char word[32];
    return option->shared ||
           strstr(command->options, text_format(word, sizeof word, " %s ", option->name));
}
