#include "support.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

static void escapes_never_reach_the_terminal(void **state) {
    (void)state;
    char out[64];
    assert_string_equal(text_printable(out, sizeof out, "a\x1b[2J\n\xff\xc2\x9b é"),
                        "a\\x1b[2J\\n\\xff\\u009b é");
}

static void text_is_cut_between_characters(void **state) {
    (void)state;
    char out[6];
    assert_string_equal(text_format(out, sizeof out, "%s", "你好"), "你");
    assert_string_equal(text_printable(out, sizeof out, "你好"), "你");
    assert_int_equal(text_width("a你é"), 4);
}

static void overflowing_sizes_are_refused(void **state) {
    (void)state;
    Error error;
    assert_null(memory_floats(SIZE_MAX / 2, 3, &error));
    assert_contains(error.message, "out of memory");
}

static void an_abandoned_write_keeps_the_old_file(void **state) {
    (void)state;
    Path path = scratch_file("deep/er/file", "old", 3);
    Error error;
    AtomicFile file;
    assert_ok(atomic_begin(&file, path.text, &error), &error);
    fputs("new", file.stream);
    atomic_abandon(&file);
    assert_false(path_exists(file.temporary.text));

    size_t size;
    char *bytes = file_read(path.text, 3, &size, &error);
    assert_string_equal(bytes, "old");
    free(bytes);
    assert_null(file_read(path.text, 2, &size, &error));
    assert_contains(error.message, "larger than the limit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escapes_never_reach_the_terminal),
        cmocka_unit_test(text_is_cut_between_characters),
        cmocka_unit_test(overflowing_sizes_are_refused),
        cmocka_unit_test(an_abandoned_write_keeps_the_old_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
