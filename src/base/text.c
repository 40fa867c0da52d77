#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"

bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

/* The length of the next character; a byte that is not UTF-8 has length 1 and code -1. */
static size_t next_character(const char *text, utf8proc_int32_t *code) {
    utf8proc_ssize_t length =
        utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)strnlen(text, 4), code);
    return length > 0 ? (size_t)length : 1;
}

char *text_format(char *out, size_t capacity, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int wanted = vsnprintf(out, capacity, format, arguments);
    va_end(arguments);
    if (wanted < 0 || (size_t)wanted < capacity || capacity < 2)
        return out;
    size_t last = capacity - 2;
    while (last > 0 && (out[last] & 0xC0) == 0x80)
        last--;
    utf8proc_int32_t code;
    next_character(out + last, &code);
    if (code < 0)
        out[last] = '\0';
    return out;
}

static bool steers_layout(utf8proc_int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_CC || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

char *text_printable(char *out, size_t capacity, const char *text) {
    size_t used = 0;
    while (*text) {
        utf8proc_int32_t code;
        size_t length = next_character(text, &code);
        char piece[16];
        if (code == '\n' || code == '\t' || code == '\r')
            snprintf(piece, sizeof piece, "\\%c", code == '\n' ? 'n' : code == '\t' ? 't' : 'r');
        else if (code < 0 || (code < 0x80 && steers_layout(code)))
            snprintf(piece, sizeof piece, "\\x%02x", (unsigned char)*text);
        else if (steers_layout(code))
            snprintf(piece, sizeof piece, "\\u%04x", (unsigned)code);
        else
            snprintf(piece, sizeof piece, "%.*s", (int)length, text);
        size_t piece_length = strlen(piece);
        if (used + piece_length >= capacity)
            break;
        memcpy(out + used, piece, piece_length + 1);
        used += piece_length;
        text += length;
    }
    out[used] = '\0';
    return out;
}

size_t text_width(const char *text) {
    size_t width = 0;
    while (*text) {
        utf8proc_int32_t code;
        text += next_character(text, &code);
        width += code < 0 ? 1 : (size_t)utf8proc_charwidth(code);
    }
    return width;
}

char *text_bytes(char *out, size_t capacity, double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    size_t unit = 0;
    for (; bytes >= 999.95 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    return text_format(out, capacity, "%.*f %s", unit == 0 ? 0 : 1, bytes, units[unit]);
}

bool text_is_plain_word(const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=,./:@";
    return word[0] && !word[strspn(word, plain)];
}

void text_write_shell_word(FILE *out, const char *word) {
    if (text_is_plain_word(word)) {
        fputs(word, out);
        return;
    }
    fputc('\'', out);
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", out);
        else
            fputc(*word, out);
    fputc('\'', out);
}

bool text_close_stream(FILE *stream, char *const *text) {
    bool failed = ferror(stream);
    return fclose(stream) == 0 && !failed && *text;
}

bool word_list_add(WordList *list, const char *word) {
    if (list->count == WORD_LIST_LIMIT)
        return false;
    list->words[list->count++] = word;
    return true;
}
