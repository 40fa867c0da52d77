#include "token/pattern.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* What \s means to Oniguruma. PCRE2's \s adds U+180E. */
static const char SPACE[] = "\\p{White_Space}", NOT_SPACE[] = "\\P{White_Space}";

bool pattern_failed(int code, Error *error) {
    PCRE2_UCHAR cause[128];
    pcre2_get_error_message(code, cause, sizeof cause);
    return error_set(error, "the pre-tokenizer's pattern failed: %s", (char *)cause);
}

static bool translate(char *out, const char *source, Error *error) {
    bool in_class = false;
    for (const char *at = source; *at; at++) {
        if (at[0] == '\\' && (at[1] == 's' || at[1] == 'S')) {
            out = stpcpy(out, *++at == 's' ? SPACE : NOT_SPACE);
            continue;
        }
        if (at[0] == '\\' && at[1])
            *out++ = *at++;
        else if (in_class && (*at == '[' || text_starts_with(at, "&&")))
            return error_set(error, "a Split pattern with a class inside a class is not supported");
        else if (*at == '[' || *at == ']')
            in_class = *at == '[';
        *out++ = *at;
    }
    return true;
}

pcre2_code *pattern_compile(const char *source, bool is_literal, Error *error) {
    char *translated = memory_new(strlen(source) + 1, sizeof SPACE, error);
    pcre2_code *pattern = NULL;
    if (translated && (is_literal || translate(translated, source, error))) {
        int code;
        PCRE2_SIZE offset;
        pattern =
            pcre2_compile((PCRE2_SPTR)(is_literal ? source : translated), PCRE2_ZERO_TERMINATED,
                          PCRE2_UTF | (is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE),
                          &code, &offset, NULL);
        if (pattern)
            pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE); /* without a JIT it is only slower */
        else
            pattern_failed(code, error);
    }
    free(translated);
    return pattern;
}
