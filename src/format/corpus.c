#include "format/corpus.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/file.h"
#include "base/text.h"

enum { TEXT_LIMIT = 256000000 };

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

char *corpus_read_text(const char *path, size_t *length, Error *error) {
    char *text = file_read(path, TEXT_LIMIT, length, error);
    if (!text || clean(text, length, error))
        return text;
    error_prepend(error, "%s", path);
    free(text);
    return NULL;
}
