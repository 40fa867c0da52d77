/* Seeded layers, and what every test needs to run schemes on them. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ptq/quantize.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
    size_t rows, columns;
    PtqScaleType scale_type;
    float *w; /* [rows, columns] */
    float *h; /* [columns, columns], or NULL */
} Layer;

/* Zeroed memory, or a failed test. */
void *allocate(size_t count, size_t size);

/* Weights with outliers, cut to 8 bits under BF16, and an H of correlated channels that differ in
 * size. With no tokens there is no H. */
Layer layer_new(size_t rows, size_t columns, size_t tokens, PtqScaleType scale_type);
void layer_free(Layer *layer);

/* Changes H as if that input had been multiplied by `gain`. */
void layer_scale_input(Layer *layer, size_t column, float gain);

/* Its H as a lower triangle; the caller frees it. */
float *layer_lower(const Layer *layer);
/* With that H as G. */
PtqCoupling *layer_coupling(const Layer *layer);

PtqScheme scheme_of(const char *text);

/* Quantizes with new objects, asking for codes and values. */
PtqStatus layer_quantize(const Layer *layer, const char *scheme, PtqResult *result);

/* An emulator is tens of times as slow, so under $PTQ_TEST_EMULATED use_kernel gives only the best
 * kernel, and the largest shapes are left out. */
bool is_emulated(void);

/* Makes kernel `index` current, or returns false past the last that this CPU runs. */
bool use_kernel(size_t index);

/* NaN fails. */
#define assert_near(actual, expected, tolerance)                                                   \
    check_near(actual, expected, tolerance, #actual, __FILE__, __LINE__)
void check_near(double actual, double expected, double tolerance, const char *what,
                const char *file, int line);

/* Names the case in the messages of later failures. */
void describe_case(const Layer *layer, const char *scheme);
