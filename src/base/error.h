/* Errors as values. A function that can fail takes an Error last and returns false or NULL. */
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

typedef enum { ERROR_FAILED, ERROR_USAGE, ERROR_CANCELLED } ErrorKind;

/* The message is one line that names the file or layer, then the cause. It may hold bytes from
 * users' files: front ends pass it through text_printable. */
typedef struct {
    ErrorKind kind;
    char message[1024];
} Error;

void error_format(Error *error, ErrorKind kind, const char *format, ...) PRINTF_LIKE(3);
void error_prepend(Error *error, const char *format, ...) PRINTF_LIKE(2);
void error_format_system(Error *error, const char *subject);

static inline bool error_false(void) {
    return false;
}

/* Each yields false, for `return error_set(...)`; as macros, so that analysers see that. */
#define error_set(error, ...) (error_format(error, ERROR_FAILED, __VA_ARGS__), error_false())
#define error_usage(error, ...) (error_format(error, ERROR_USAGE, __VA_ARGS__), error_false())
#define error_cancel(error) (error_format(error, ERROR_CANCELLED, "cancelled"), error_false())
/* "SUBJECT: " before the present message. */
#define error_about(error, ...) (error_prepend(error, __VA_ARGS__), error_false())
/* "SUBJECT: " and the text of errno. */
#define error_system(error, subject) (error_format_system(error, subject), error_false())
