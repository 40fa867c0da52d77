#include "format/corpus.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>

#include "base/file.h"
#include "base/text.h"
#include "format/corpus_row.h"

enum { TEXT_LIMIT = 256000000 };

/* A text in which rows are being read. */
typedef struct {
    const char *start, *at, *end;
} Scan;

const char *corpus_name(const char *path) {
    return strcmp(path, CORPUS_STDIN) == 0 ? "standard input" : path;
}

/* Rewrites the text in place. */
static bool clean(char *text, size_t *length, Error *error) {
    size_t kept = 0, line = 1;
    size_t next = text_starts_with(text, UTF8_BOM) ? strlen(UTF8_BOM) : 0;
    while (next < *length) {
        if (text[next] == '\r' && text[next + 1] == '\n')
            next++;
        utf8proc_int32_t code;
        utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text + next,
                                                 (utf8proc_ssize_t)(*length - next), &code);
        if (size < 0 || code == 0)
            return error_set(error, "line %zu is not UTF-8 text (byte 0x%02x); save it as UTF-8",
                             line, (unsigned char)text[next]);
        line += code == '\n';
        while (size-- > 0)
            text[kept++] = text[next++];
    }
    text[kept] = '\0';
    *length = kept;
    return strspn(text, " \t\r\n") < kept || error_set(error, "the text is empty");
}

/* The next character that is not white space; NUL at the end. Joined files leave BOMs inside. */
static char peek(Scan *scan) {
    scan->at += strspn(scan->at, " \t\r\n");
    while (text_starts_with(scan->at, UTF8_BOM))
        scan->at += strlen(UTF8_BOM);
    return *scan->at;
}

static bool take(Scan *scan, char wanted) {
    bool found = peek(scan) == wanted;
    scan->at += found;
    return found;
}

/* Integers are read as reals, so that a 64-bit hash in some other field is no error. */
static json_t *take_value(Scan *scan, json_error_t *problem) {
    peek(scan);
    json_t *value = json_loadb(scan->at, (size_t)(scan->end - scan->at),
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL |
                                   JSON_DECODE_INT_AS_REAL,
                               problem);
    if (value)
        scan->at += problem->position;
    return value;
}

static size_t line_of(const Scan *scan, const char *place) {
    size_t line = 1;
    for (const char *at = scan->start; at < place; at++)
        line += *at == '\n';
    return line;
}

/* `number` counts the rows of an array, which may share a line; it is 0 outside one. */
static bool read_row(Scan *scan, RowReader *reader, size_t number, Error *error) {
    peek(scan);
    const char *start = scan->at;
    json_error_t problem;
    json_t *row = take_value(scan, &problem);
    bool ok = row ? corpus_row_read(reader, row, error)
                  : error_set(error, "not valid JSON: %s", problem.text);
    /* Where rows are lines, one that is cut short shows only on the next. */
    size_t further = !row && number && problem.line > 1 ? (size_t)problem.line - 1 : 0;
    json_decref(row);
    if (!ok && number)
        return error_about(error, "line %zu, row %zu", line_of(scan, start) + further, number);
    return ok || error_about(error, "line %zu", line_of(scan, start));
}

/* Takes the bracket that opens an array of rows. An array of numbers is itself a row. */
static bool open_array(Scan *scan) {
    Scan inside = *scan;
    if (!take(&inside, '[') || strchr("-0123456789", peek(&inside)))
        return false;
    *scan = inside;
    return true;
}

static bool read_array(Scan *scan, RowReader *reader, Error *error) {
    for (size_t number = 1; !take(scan, ']'); number++) {
        if (!read_row(scan, reader, number, error))
            return false;
        if (!take(scan, ',') && peek(scan) != ']')
            return error_set(error, "line %zu: not valid JSON: expected , or ] after row %zu",
                             line_of(scan, scan->at), number);
    }
    return true;
}

static bool read_rows(Scan scan, RowReader *reader, Error *error) {
    while (peek(&scan))
        if (!(open_array(&scan) ? read_array(&scan, reader, error)
                                : read_row(&scan, reader, 0, error)))
            return false;
    return reader->has_content || error_set(error, "the text is empty");
}

static bool named_as_json(const char *path) {
    const char *ending = strrchr(path, '.');
    return ending && (strcasecmp(ending, ".jsonl") == 0 || strcasecmp(ending, ".json") == 0 ||
                      strcasecmp(ending, ".ndjson") == 0);
}

/* Whether the text opens with a row that we know, or both opens and closes as rows do. */
static bool is_plainly_json(Scan scan, const RowReader *reader) {
    bool in_array = take(&scan, '[');
    if (peek(&scan) != '{' && !(in_array && peek(&scan) == '"'))
        return false;
    json_error_t problem;
    json_t *row = take_value(&scan, &problem);
    if (!row)
        return false;
    bool known = corpus_row_is_known(reader, row);
    json_decref(row);
    const char *last = scan.end - 1;
    while (strchr(" \t\r\n", *last))
        last--;
    if (in_array)
        return known || (*last == ']' && strchr(",]", peek(&scan)));
    bool ends_line = strchr("\n", scan.at[strspn(scan.at, " \t")]);
    return ends_line && (known || (*last == '}' && strchr("{", peek(&scan))));
}

bool corpus_read(const char *path, const char *field, const CorpusSink *sink, Error *error) {
    size_t length;
    char *text = file_read(path, TEXT_LIMIT, &length, error);
    if (!text)
        return false;
    bool ok = clean(text, &length, error);
    Scan scan = {text, text, text + length};
    RowReader reader = {.field = field, .sink = sink};
    if (ok && (named_as_json(path) || is_plainly_json(scan, &reader)))
        ok = read_rows(scan, &reader, error);
    else if (ok)
        ok = sink->text(sink->context, text, length, error);
    free(text);
    return ok || error_about(error, "%s", corpus_name(path));
}
