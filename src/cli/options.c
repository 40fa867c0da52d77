#include "cli/options.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#define FIELD(name) offsetof(Arguments, name)

enum { TOKEN_LIMIT = 1 << 28, SEQ_LEN_LIMIT = 1 << 17, THREAD_LIMIT = 1024 };

// clang-format off
const Option option_table[] = {
    {"--scheme", "S...", TAKES_WORDS, FIELD(schemes), 0, 0, false, "a scheme, such as gptq,w4,g64,asym,clip=mse"},
    {"--layer", "GLOB", TAKES_WORDS, FIELD(layers), 0, 0, false, "only these layers; in the TUI, the one to open"},
    {"--except", "GLOB", TAKES_WORDS, FIELD(exceptions), 0, 0, false, "leave these layers as they are"},
    {"--measure", "", TAKES_NOTHING, FIELD(measure), 0, 0, false, "measure KL on the held-out text too"},
    {"--remedies", "", TAKES_NOTHING, FIELD(remedies), 0, 0, false, "try every remedy, rank them and name the cause"},
    {"--no-diagnosis", "", TAKES_NOTHING, FIELD(no_diagnosis), 0, 0, false, "skip the two trials behind the diagnosis"},
    {"--top", "N", TAKES_COUNT, FIELD(top), 1, UINT32_MAX, false, "measure only the N worst predicted"},
    {"--shard", "I/N", TAKES_SHARD, FIELD(study.shard), 0, 0, false, "do only part I of N, from 1/N to N/N; see history merge"},
    {"--bpw", "B", TAKES_NUMBER, FIELD(bpw), 0, 0, false, "at most B bits a weight"},
    {"--size", "90MB|PRESET", TAKES_SIZES, FIELD(sizes), 0, 0, false, "at most this size for the whole export, or a preset's"},
    {"--preset", "P", TAKES_PRESET, FIELD(preset), 0, 0, false, "a preset's own types, such as Q4_K_M, W4A16 or NVFP4"},
    {"--max-kl", "K", TAKES_NUMBER, FIELD(max_kl), 0, 0, false, "the smallest plan whose measured KL is at most K"},
    {"--base", "S", TAKES_WORD, FIELD(base), 0, 0, false, "one scheme for all layers; a budget may exempt some"},
    {"--from", "PLAN", TAKES_WORD, FIELD(from), 0, 0, false, "score an old plan again on this checkpoint"},
    {"--pin", "GLOB=S", TAKES_WORDS, FIELD(pins), 0, 0, false, "fix the scheme of these layers, or set a floor: 'first,last>=6'"},
    {"--baseline", "PRESET", TAKES_PRESET, FIELD(baseline), 0, 0, false, "measure this preset's stock mix beside the plan"},
    {"--plan", "FILE", TAKES_WORD, FIELD(plan), 0, 0, false, "a plan, with its calibration"},
    {"--format", "F", TAKES_WORD, FIELD(format), 0, 0, false, "compressed-tensors, dequantized, llm-compressor, gptqmodel, gguf, llama.cpp, csv or markdown"},
    {"--force", "", TAKES_NOTHING, FIELD(force), 0, 0, false, "replace the file, or the whole folder, at OUT"},
    {"--old-packing", "", TAKES_NOTHING, FIELD(old_packing), 0, 0, false, "pack odd widths for compressed-tensors before 0.18"},
    {"--shard-size", "2GB", TAKES_BYTES, FIELD(shard_size), 0, 0, false, "the largest file of an exported checkpoint; a GGUF is split only if this is given"},
    {"--no-clobber", "", TAKES_NOTHING, FIELD(no_clobber), 0, 0, false, "refuse an -o that exists"},
    {"--output", "FILE", TAKES_WORD, FIELD(output), 0, 0, false, "or -o: where to write"},
    {"--positions", "all|second-half", TAKES_WORD, FIELD(positions), 0, 0, false, "of each window; llama-perplexity scores the second half"},
    {"--against", "FILE", TAKES_WORD, FIELD(study.against), 0, 0, false, "pin a quantized file's weights, to compare"},
    {"--model", "TEXT", TAKES_WORD, FIELD(filter.model), 0, 0, false, "only runs whose model has this in its name"},
    {"--kind", "KIND", TAKES_WORD, FIELD(filter.kind), 0, 0, false, "tui, try, sweep, plan, eval, export, quantize or audit"},
    {"--since", "DATE", TAKES_WORD, FIELD(filter.since), 0, 0, false, "from this day on, in UTC: 2026-03-14"},
    {"--until", "DATE", TAKES_WORD, FIELD(filter.until), 0, 0, false, "up to and including this day"},
    {"--note", "TEXT", TAKES_WORD, FIELD(filter.note), 0, 0, false, "only runs with this in a note"},
    {"--starred", "", TAKES_NOTHING, FIELD(filter.starred), 0, 0, false, "only what has a star"},
    {"--sort", "[-]KEY", TAKES_WORD, FIELD(filter.sort), 0, 0, false, "by a heading of --csv; a minus for falling"},
    {"--limit", "N", TAKES_COUNT, FIELD(filter.limit), 1, UINT32_MAX, false, "at most N runs"},
    {"--dry-run", "", TAKES_NOTHING, FIELD(dry_run), 0, 0, false, "only estimate the job's time, memory and disk"},
    {"--ascii", "", TAKES_NOTHING, FIELD(ascii), 0, 0, false, "draw with ASCII only"},

    {"--calib", "FILE", TAKES_WORDS, FIELD(study.calibration), 0, 0, true, "calibration text, JSONL, or - (default: bundled)"},
    {"--tokens", "N|all", TAKES_TOKENS, FIELD(study.tokens), 2, TOKEN_LIMIT, true, "calibration tokens (16384)"},
    {"--text", "FILE", TAKES_WORDS, FIELD(study.held_out), 0, 0, true, "held-out text (default: the bundled text)"},
    {"--eval-tokens", "N|all", TAKES_TOKENS, FIELD(study.eval_tokens), 2, TOKEN_LIMIT, true, "held-out tokens (8192)"},
    {"--field", "NAME", TAKES_WORD, FIELD(study.field), 0, 0, true, "the field to read in JSON rows (input_ids, text, messages...)"},
    {"--chat", "none|auto|NAME", TAKES_CHAT, FIELD(study.chat), 0, 0, true, "the chat format for rows of messages (none; in quantize, auto)"},
    {"--chat-date", "DATE", TAKES_DATE, FIELD(study.chat_date), 0, 0, true, "for a template that prints the date (" CHAT_DEFAULT_DATE ")"},
    {"--assistant-only", "", TAKES_NOTHING, FIELD(study.assistant_only), 0, 0, true, "score only the assistant's turns in held-out chats"},
    {"--seq-len", "N", TAKES_COUNT, FIELD(study.seq_len), 2, SEQ_LEN_LIMIT, true, "tokens a window (512, or the model's context)"},
    {"--bos", "each|once|none", TAKES_BOS, FIELD(study.bos), 0, 0, true, "where the tokenizer's BOS token goes (each)"},
    {"--seed", "N", TAKES_COUNT, FIELD(study.seed), 0, UINT32_MAX, true, "seed of all sampling (0)"},
    {"--target", "T", TAKES_TARGET, FIELD(study.target), 0, 0, true, "any, transformers, vllm, gptqmodel, llama.cpp or gguf"},
    {"--effort", "plain|tuned|best", TAKES_EFFORT, FIELD(study.effort), 0, 0, true, "words added to each scheme; best also checks a plan (plain; in quantize, best)"},
    {"--precision", "f32|bf16", TAKES_PRECISION, FIELD(study.precision), 0, 0, true, "of the matmuls in calibration and the backward pass (f32; in quantize, the faster)"},
    {"--sequential", "", TAKES_NOTHING, FIELD(study.sequential), 0, 0, true, "calibrate each block on the quantized ones before it"},
    {"--embeddings", "", TAKES_NOTHING, FIELD(study.embeddings), 0, 0, true, "take in the embedding tables and the head"},
    {"--threads", "N", TAKES_COUNT, FIELD(study.threads), 1, THREAD_LIMIT, true, "threads (every core)"},
    {"--db", "FILE", TAKES_WORD, FIELD(study.database), 0, 0, true, "history (~/.local/share/ptqlens/history.db)"},
    {"--cache", "DIR", TAKES_WORD, FIELD(study.cache), 0, 0, true, "cache (~/.cache/ptqlens)"},
    {"--cache-limit", "SIZE", TAKES_BYTES_WITH_UNIT, FIELD(study.cache_limit), 0, 0, true, "evict the least recently used beyond this (50GB)"},
    {"--refresh", "", TAKES_NOTHING, FIELD(study.refresh), 0, 0, true, "ask the Hub for the newest commit of a cached model"},
    {"--json", "", TAKES_NOTHING, FIELD(json), 0, 0, true, "print one JSON object"},
    {"--csv", "", TAKES_NOTHING, FIELD(csv), 0, 0, true, "print CSV"},
    {"--help", "", TAKES_NOTHING, FIELD(help), 0, 0, true, "this help, or a command's"},
    {"--version", "", TAKES_NOTHING, FIELD(version), 0, 0, true, "the version and the kernels in use"},
    {0},
};
// clang-format on

/* A whole number, or an error that names `what`. */
static bool parse_count(const char *text, const char *what, size_t least, size_t most,
                        size_t *value, Error *error) {
    errno = 0;
    *value = strtoull(text, NULL, 10);
    if (text[0] && !text[strspn(text, "0123456789")] && !errno && *value >= least && *value <= most)
        return true;
    return error_usage(error, "%s must be a whole number from %zu to %zu, not \"%s\"", what, least,
                       most, text);
}

bool parse_id(const char *text, int64_t *id, Error *error) {
    size_t value = 0;
    bool ok = parse_count(text, "ID", 0, INT64_MAX, &value, error);
    *id = (int64_t)value;
    return ok;
}

static bool parse_amount(const Option *option, const char *text, double *value, Error *error) {
    bool needs_unit = option->takes == TAKES_BYTES_WITH_UNIT;
    bool is_size = needs_unit || option->takes == TAKES_BYTES || option->takes == TAKES_SIZES;
    char *end;
    double number = strtod(text, &end);
    if (is_size && size_parse_bytes(text, needs_unit, value))
        return true;
    if (!is_size && !end[strspn(end, " ")] && number > 0 && isfinite(number)) {
        *value = number;
        return true;
    }
    return error_usage(error, "%s must be %s, not \"%s\"", option->name,
                       is_size ? "a size such as 90MB or 4.5GB" : "a positive number", text);
}

static bool parse_size(const Option *option, const char *text, SizeList *list, Error *error) {
    if (list->count == SIZE_LIST_LIMIT)
        return error_usage(error, "--size takes at most %d values", SIZE_LIST_LIMIT);
    Size *size = &list->sizes[list->count++];
    *size = (Size){.word = text};
    return parse_amount(option, text, &size->bytes, error) ||
           size_parse_preset(text,
                             "--size must be a size such as 90MB or 4.5GB, or a preset's name",
                             &size->preset, error);
}

static bool parse_preset(const Option *option, const char *text, const Preset **preset,
                         Error *error) {
    char expected[64];
    text_format(expected, sizeof expected, "%s must be a preset's name", option->name);
    return size_parse_preset(text, expected, preset, error);
}

static bool parse_shard(const char *text, Shard *shard, Error *error) {
    char number[32];
    size_t length = strcspn(text, "/");
    if (!text[length] || length >= sizeof number)
        return error_usage(error, "--shard must be I/N, such as 1/4 to 4/4, not \"%s\"", text);
    text_format(number, sizeof number, "%.*s", (int)length, text);
    return parse_count(text + length + 1, "N of --shard I/N", 1, SHARD_LIMIT, &shard->count,
                       error) &&
           parse_count(number, "I of --shard I/N", 1, shard->count, &shard->number, error);
}

bool option_is_among(const Option *option, const char *names) {
    char word[32];
    return strstr(names, text_format(word, sizeof word, " %s ", option->name)) != NULL;
}

/* A run records its calibration anyway, and where its output goes does not matter. All shards
 * ask for the same sweep, and merge into one run. */
static bool add_to_request(const Option *option, const char *text, Json *request, Error *error) {
    if (option->shared
            ? !option_is_among(option,
                               " --text --eval-tokens --assistant-only --embeddings --effort ")
            : option_is_among(option, " --output --no-clobber --force --shard "))
        return true;
    return json_push(request, json_text(option->name), error) &&
           (!text ||
            json_push(request,
                      option_is_among(option, " --text ") ? json_path(text) : json_text(text),
                      error));
}

bool option_store(const Option *option, const char *text, Arguments *arguments, Error *error) {
    if (!add_to_request(option, text, arguments->request, error))
        return false;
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
        return bos_mode_parse(text, field) ||
               error_usage(error, "--bos must be each, once or none, not \"%s\"", text);
    case TAKES_CHAT:
        return chat_parse_name(text, field, error);
    case TAKES_DATE:
        *(const char **)field = text;
        return chat_check_date(text, error);
    case TAKES_EFFORT:
        return effort_parse(text, field) ||
               error_usage(error, "--effort must be plain, tuned or best, not \"%s\"", text);
    case TAKES_PRECISION:
        return precision_parse(text, field) ||
               error_usage(error, "--precision must be f32 or bf16, not \"%s\"", text);
    case TAKES_SHARD:
        return parse_shard(text, field, error);
    case TAKES_SIZES:
        return parse_size(option, text, field, error);
    case TAKES_PRESET:
        return parse_preset(option, text, field, error);
    case TAKES_TARGET:
        *(const Target **)field = target_find(text, error);
        error->kind = ERROR_USAGE;
        return *(const Target **)field != NULL;
    case TAKES_NUMBER:
    case TAKES_BYTES:
    case TAKES_BYTES_WITH_UNIT:
        return parse_amount(option, text, field, error);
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

bool options_read_environment(Arguments *arguments, Error *error) {
    static const Option limit = {.name = "PTQLENS_CACHE_LIMIT", .takes = TAKES_BYTES_WITH_UNIT};
    const char *text = getenv(limit.name);
    return option_given(arguments, "--cache-limit") || !text || !text[0] ||
           parse_amount(&limit, text, &arguments->study.cache_limit, error);
}

const Option *option_find(const char *word, size_t length) {
    if (strcmp(word, "-h") == 0 || strcmp(word, "-o") == 0) {
        word = word[1] == 'h' ? "--help" : "--output";
        length = strlen(word);
    }
    for (const Option *option = option_table; option->name; option++)
        if (strlen(option->name) == length && strncmp(option->name, word, length) == 0)
            return option;
    return NULL;
}

bool option_suits(const Option *option, const Command *command) {
    return option->shared || option_is_among(option, command->options);
}

bool option_takes_list(const Option *option) {
    return option->takes == TAKES_WORDS || option->takes == TAKES_SIZES;
}

bool option_goes_on(const Option *option, const Command *command) {
    return option->takes == TAKES_WORDS ||
           (option->takes == TAKES_SIZES && strstr(command->options, " --size... "));
}

bool option_given(const Arguments *arguments, const char *name) {
    return arguments->given >> (option_find(name, strlen(name)) - option_table) & 1;
}
