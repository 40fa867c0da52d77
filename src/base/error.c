#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(Error *error, ErrorKind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->kind = kind;
}

void error_prepend(Error *error, const char *format, ...) {
    char subject[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(subject, sizeof subject, format, arguments);
    va_end(arguments);
    Error cause = *error;
    error_format(error, cause.kind, "%s: %s", subject, cause.message);
}

void error_format_system(Error *error, const char *subject) {
    char buffer[128];
    error_format(error, ERROR_FAILED, "%s: %s", subject, strerror_r(errno, buffer, sizeof buffer));
}
