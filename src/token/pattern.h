/* The patterns of tokenizer.json, which are written for Oniguruma, compiled by PCRE2. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"

/* Syntax that the two read differently is refused. The caller uses pcre2_code_free. */
pcre2_code *pattern_compile(const char *source, bool is_literal, Error *error);

/* Sets the error for one of PCRE2's codes, and returns false. */
bool pattern_failed(int code, Error *error);
