/* What the unit tests share: cmocka, a comparison that NaN fails, and paths. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/path.h"

#define assert_near(actual, expected, tolerance)                                                   \
    check_near(actual, expected, tolerance, #actual, __FILE__, __LINE__)
#define assert_ok(call, error) check_ok(call, error, __FILE__, __LINE__)
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)

void check_near(double actual, double expected, double tolerance, const char *what,
                const char *file, int line);
void check_ok(bool ok, const Error *error, const char *file, int line);
void check_contains(const char *text, const char *part, const char *file, int line);

/* A file of the checkout, such as "data/demo/model". */
Path source_path(const char *leaf);

/* A path in a folder of this run's own, which is removed when the program ends. */
Path scratch_path(const char *leaf);
Path scratch_file(const char *leaf, const void *bytes, size_t size);
