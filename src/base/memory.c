#include "base/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static bool out_of_memory(Error *error, double bytes) {
    return error_set(error, "out of memory (%.1f MB more were needed)", bytes / 1e6);
}

void *memory_new(size_t count, size_t size, Error *error) {
    void *block = calloc(size_max(count, 1), size);
    if (!block)
        out_of_memory(error, (double)count * size);
    return block;
}

/* A widened layer is written once and soon freed, so faults on small pages would cost more than
 * the widening. */
static void prefer_huge_pages(void *block, size_t bytes) {
    enum { HUGE_PAGE = 2 << 20, LEAST_BYTES = 8 * HUGE_PAGE };
    size_t lead = -(uintptr_t)block % HUGE_PAGE;
    if (bytes >= LEAST_BYTES)
        madvise((char *)block + lead, (bytes - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

/* Not posix_memalign: before glibc 2.38 it cannot reuse a freed block for one of the same size, so
 * the heap would grow with every block of the model. */
float *memory_floats(size_t rows, size_t columns, Error *error) {
    size_t count;
    float *block = __builtin_mul_overflow(rows, columns, &count)
                       ? NULL
                       : reallocarray(NULL, size_max(count, 1), sizeof *block);
    if (!block)
        out_of_memory(error, (double)rows * columns * sizeof(float));
    else
        prefer_huge_pages(block, count * sizeof *block);
    return block;
}

float *memory_copy_floats(const float *values, size_t count, Error *error) {
    float *copy = memory_floats(count, 1, error);
    return copy ? memcpy(copy, values, count * sizeof *copy) : NULL;
}

bool memory_reserve(void *array, size_t *capacity, size_t needed, size_t size, Error *error) {
    if (needed <= *capacity)
        return true;
    size_t grown = size_max(needed, *capacity * 2);
    void *items;
    memcpy(&items, array, sizeof items);
    items = reallocarray(items, grown, size);
    if (!items)
        return out_of_memory(error, (double)grown * size);
    memcpy(array, &items, sizeof items);
    *capacity = grown;
    return true;
}

char *memory_printf(Error *error, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length >= 0)
        return text;
    error_set(error, "out of memory");
    return NULL;
}
