/* The spelling of schemes. Each setting is one row of `settings`, with a reader and a writer. */
#include "ptq/scheme.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { WORD = 48, NUMBER = 32 };

static const char *const methods[] = {[PTQ_GPTQ] = "gptq", [PTQ_RTN] = "rtn", [PTQ_KEEP] = "keep"};
static const char *const granularities[] = {
    [PTQ_ROW] = "row", [PTQ_TENSOR] = "tensor", [PTQ_COLUMN] = "column"};
static const char *const symmetries[] = {"asym", "sym"};
static const char *const clips[] = {
    [PTQ_CLIP_NONE] = "none", [PTQ_CLIP_MSE] = "mse", [PTQ_CLIP_ACT] = "act"};
static const char *const orders[] = {[PTQ_ORDER_ACT] = "act", [PTQ_ORDER_NATURAL] = "natural"};

/* The index of `word`, or −1. */
static int find_name(const char *word, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (names[i] && strcmp(word, names[i]) == 0)
            return (int)i;
    return -1;
}

static void write_name(char *word, size_t index, const char *const *names, size_t count) {
    snprintf(word, WORD, "%s", index < count && names[index] ? names[index] : "?");
}

/* Reads a letter and up to nine digits, such as "g64". */
static bool read_count(const char *word, char letter, int *count) {
    if (word[0] != letter)
        return false;
    size_t digits = strspn(word + 1, "0123456789");
    if (digits == 0 || digits > 9 || word[1 + digits])
        return false;
    *count = (int)strtol(word + 1, NULL, 10);
    return true;
}

static bool read_number(const char *text, double *number) {
    char *end;
    *number = strtod(text, &end) + 0.0; /* the sum turns −0 into 0 */
    return end != text && !*end && !text[strspn(text, "0123456789.e+-")];
}

/* Uses no more digits than it takes to read the same number back. */
static void write_number(char *word, const char *prefix, double number) {
    char digits[NUMBER];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, number);
        if (strtod(digits, NULL) == number)
            break;
    }
    snprintf(word, WORD, "%s%s", prefix, digits);
}

static bool read_method(PtqScheme *scheme, const char *word) {
    int index = find_name(word, methods, COUNT(methods));
    if (index >= 0)
        scheme->method = (PtqMethod)index;
    return index >= 0;
}

static void write_method(const PtqScheme *scheme, char *word) {
    write_name(word, scheme->method, methods, COUNT(methods));
}

static bool read_width(PtqScheme *scheme, const char *word) {
    return read_count(word, 'w', &scheme->bits);
}

static void write_width(const PtqScheme *scheme, char *word) {
    snprintf(word, WORD, "w%d", scheme->bits);
}

static bool read_granularity(PtqScheme *scheme, const char *word) {
    int group = 0, index = find_name(word, granularities, COUNT(granularities));
    if (index < 0 && !read_count(word, 'g', &group))
        return false;
    scheme->granularity = index < 0 ? PTQ_GROUP : (PtqGranularity)index;
    scheme->group = (size_t)group;
    return true;
}

static void write_granularity(const PtqScheme *scheme, char *word) {
    if (scheme->granularity == PTQ_GROUP)
        snprintf(word, WORD, "g%zu", scheme->group);
    else
        write_name(word, scheme->granularity, granularities, COUNT(granularities));
}

static bool read_symmetry(PtqScheme *scheme, const char *word) {
    int index = find_name(word, symmetries, COUNT(symmetries));
    if (index >= 0)
        scheme->symmetric = index;
    return index >= 0;
}

static void write_symmetry(const PtqScheme *scheme, char *word) {
    write_name(word, scheme->symmetric, symmetries, COUNT(symmetries));
}

static bool read_clip(PtqScheme *scheme, const char *word) {
    int index = find_name(word, clips, COUNT(clips));
    if (index >= 0) {
        scheme->clip = (PtqClip){(PtqClipMode)index, 0};
        return true;
    }
    bool percentile = word[0] == 'p';
    double value;
    if (!read_number(word + percentile, &value))
        return false;
    if (value == (percentile ? 100 : 1))
        scheme->clip = (PtqClip){PTQ_CLIP_NONE, 0};
    else
        scheme->clip = (PtqClip){percentile ? PTQ_CLIP_PERCENTILE : PTQ_CLIP_RATIO, value};
    return true;
}

static void write_clip(const PtqScheme *scheme, char *word) {
    PtqClip clip = scheme->clip;
    if (clip.mode == PTQ_CLIP_RATIO || clip.mode == PTQ_CLIP_PERCENTILE)
        write_number(word, clip.mode == PTQ_CLIP_PERCENTILE ? "p" : "", clip.value);
    else
        write_name(word, clip.mode, clips, COUNT(clips));
}

static bool read_order(PtqScheme *scheme, const char *word) {
    int index = find_name(word, orders, COUNT(orders));
    if (index >= 0)
        scheme->order = (PtqOrder)index;
    return index >= 0;
}

static void write_order(const PtqScheme *scheme, char *word) {
    write_name(word, scheme->order, orders, COUNT(orders));
}

static bool read_damp(PtqScheme *scheme, const char *word) {
    return read_number(word, &scheme->damp);
}

static void write_damp(const PtqScheme *scheme, char *word) {
    write_number(word, "", scheme->damp);
}

enum {
    UNDER_GPTQ = 1 << PTQ_GPTQ,
    UNLESS_KEPT = UNDER_GPTQ | 1 << PTQ_RTN,
    ALWAYS = UNLESS_KEPT | 1 << PTQ_KEEP,
};

typedef struct {
    const char *name;
    const char *key;     /* starts the word, which is then left out at its default; or "" */
    const char *choices; /* what may follow a key */
    unsigned methods;    /* under which it is written */
    bool (*read)(PtqScheme *scheme, const char *word); /* ptq_scheme_problem checks the range */
    void (*write)(const PtqScheme *scheme, char *word);
} Setting;

/* In canonical order. */
static const Setting settings[] = {
    {"method", "", NULL, ALWAYS, read_method, write_method},
    {"width", "", NULL, UNLESS_KEPT, read_width, write_width},
    {"granularity", "", NULL, UNLESS_KEPT, read_granularity, write_granularity},
    {"symmetry", "", NULL, UNLESS_KEPT, read_symmetry, write_symmetry},
    {"clipping", "clip=", "none, mse, act, a ratio such as 0.9 or a percentile such as p99.9",
     UNLESS_KEPT, read_clip, write_clip},
    {"column order", "order=", "act or natural", UNDER_GPTQ, read_order, write_order},
    {"damping", "damp=", "a number such as 0.01", UNDER_GPTQ, read_damp, write_damp},
};

typedef struct {
    PtqScheme scheme;
    char given[COUNT(settings)][WORD]; /* the word that set each setting */
    char *reason;
    size_t capacity;
} Parser;

/* Takes a word that `setting` has read into `alone`, a default scheme. */
static bool accept_word(Parser *parser, const Setting *setting, const char *word,
                        const PtqScheme *alone) {
    char *earlier = parser->given[setting - settings];
    const char *problem = ptq_scheme_problem(alone);
    if (problem)
        snprintf(parser->reason, parser->capacity, "'%s' is out of range: %s", word, problem);
    else if (strcmp(earlier, word) == 0)
        snprintf(parser->reason, parser->capacity, "'%s' is repeated", word);
    else if (*earlier)
        snprintf(parser->reason, parser->capacity, "'%s' conflicts with '%s': both set the %s",
                 word, earlier, setting->name);
    else {
        snprintf(earlier, WORD, "%s", word);
        return setting->read(&parser->scheme, word + strlen(setting->key));
    }
    return false;
}

static bool parse_word(Parser *parser, const char *word) {
    for (const Setting *setting = settings; setting < settings + COUNT(settings); setting++) {
        size_t key_length = strlen(setting->key);
        if (strncmp(word, setting->key, key_length) != 0)
            continue;
        PtqScheme alone = ptq_scheme_default();
        if (setting->read(&alone, word + key_length))
            return accept_word(parser, setting, word, &alone);
        if (key_length) {
            snprintf(parser->reason, parser->capacity, "'%s' is not understood: %s takes %s", word,
                     setting->key, setting->choices);
            return false;
        }
    }
    snprintf(parser->reason, parser->capacity,
             "unknown scheme word '%s' (a scheme looks like gptq,w4,g64,asym,clip=mse)", word);
    return false;
}

/* Copies as much as fits, trimmed, in lower case and without control characters. Returns the
 * trimmed length. */
static size_t copy_word(char word[WORD], const char *start, const char *end) {
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    size_t length = (size_t)(end - start), i = 0;
    for (; i < length && i < WORD - 1; i++) {
        unsigned char letter = (unsigned char)start[i];
        word[i] = (char)(iscntrl(letter) ? '?' : tolower(letter));
    }
    word[i] = '\0';
    return length;
}

bool ptq_scheme_parse(PtqScheme *scheme, const char *text, char *reason, size_t capacity) {
    Parser parser = {.scheme = ptq_scheme_default(), .reason = reason, .capacity = capacity};
    for (const char *start = text;;) {
        const char *end = start + strcspn(start, ",");
        char word[WORD];
        size_t length = copy_word(word, start, end);
        if (length == 0) {
            snprintf(reason, capacity, "the scheme %s",
                     start == text && !*end ? "is empty" : "has an empty word beside a comma");
            return false;
        }
        if (length >= WORD) {
            snprintf(reason, capacity, "the scheme word '%s...' is too long", word);
            return false;
        }
        if (!parse_word(&parser, word))
            return false;
        if (!*end)
            break;
        start = end + 1;
    }
    *scheme = parser.scheme;
    return true;
}

char *ptq_scheme_format(const PtqScheme *scheme, char text[PTQ_SCHEME_TEXT]) {
    const PtqScheme standard = ptq_scheme_default();
    unsigned method = (unsigned)scheme->method <= PTQ_KEEP ? 1U << scheme->method : ALWAYS;
    text[0] = '\0';
    for (const Setting *setting = settings; setting < settings + COUNT(settings); setting++) {
        if (!(setting->methods & method))
            continue;
        char word[WORD], usual[WORD];
        setting->write(scheme, word);
        setting->write(&standard, usual);
        if (*setting->key && strcmp(word, usual) == 0)
            continue;
        size_t used = strlen(text);
        snprintf(text + used, PTQ_SCHEME_TEXT - used, "%s%s%s", used ? "," : "", setting->key,
                 word);
    }
    return text;
}

bool ptq_scheme_equal(const PtqScheme *a, const PtqScheme *b) {
    char first[PTQ_SCHEME_TEXT], second[PTQ_SCHEME_TEXT];
    return strcmp(ptq_scheme_format(a, first), ptq_scheme_format(b, second)) == 0;
}
