#include "support.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"

static char scratch_folder[] = "/tmp/ptqlens-test-XXXXXX";

static _Noreturn void stop(const char *file, int line) {
    _fail(file, line);
    abort();
}

void check_near(double actual, double expected, double tolerance, const char *what,
                const char *file, int line) {
    if (fabs(actual - expected) <= tolerance)
        return;
    print_error("%s is %.9g, not %.9g within %.3g\n", what, actual, expected, tolerance);
    stop(file, line);
}

void check_ok(bool ok, const Error *error, const char *file, int line) {
    if (ok)
        return;
    print_error("%s\n", error->message);
    stop(file, line);
}

void check_contains(const char *text, const char *part, const char *file, int line) {
    if (strstr(text, part))
        return;
    print_error("\"%s\" lacks \"%s\"\n", text, part);
    stop(file, line);
}

Path source_path(const char *leaf) {
    const char *root = getenv("PTQLENS_SOURCE");
    Path path;
    Error error;
    assert_ok(path_format(&path, &error, "%s/%s", root ? root : ".", leaf), &error);
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_scratch(void) {
    nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

Path scratch_path(const char *leaf) {
    if (!path_is_folder(scratch_folder)) {
        assert_non_null(mkdtemp(scratch_folder));
        atexit(remove_scratch);
    }
    Path path;
    Error error;
    assert_ok(path_format(&path, &error, "%s/%s", scratch_folder, leaf), &error);
    return path;
}

Path scratch_file(const char *leaf, const void *bytes, size_t size) {
    Path path = scratch_path(leaf);
    Error error;
    assert_ok(path_make_parent(path.text, &error) && file_write(path.text, bytes, size, &error),
              &error);
    return path;
}
