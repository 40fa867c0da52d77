#include "cli/startup.h"

#include <gsl/gsl_errno.h>
#include <jansson.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "ptq/runtime.h"
#include "tui/terminal.h"

enum { REUSED_BLOCK_BYTES = 32 << 20 };

/* OpenBLAS maps a buffer for each core as it is loaded, and retries for ever where a ulimit forbids
 * that. Only a check that runs before the libraries' constructors can say so. */
static void check_blas_can_load(int argc, char **argv, char **environment) {
    (void)argc, (void)argv;
    static const char setting[] = "OMP_NUM_THREADS=";
    cpu_set_t cores;
    long threads = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    for (; *environment; environment++) { /* getenv does not work yet */
        long asked = text_starts_with(*environment, setting)
                         ? strtol(*environment + strlen(setting), NULL, 10)
                         : 0;
        threads = asked > 0 && asked < threads ? asked : threads;
    }
    if (ptq_blas_buffers_fit((int)threads))
        return;
    dprintf(STDERR_FILENO,
            "ptqlens: ulimit -v or -d leaves no room for OpenBLAS's %d MiB on each of %ld cores; "
            "raise the limit, or lower OMP_NUM_THREADS and --threads\n",
            PTQ_BLAS_BUFFER_BYTES >> 20, threads);
    _exit(EXIT_FAILURE);
}

__attribute__((section(".preinit_array"),
               used)) static void (*const first)(int, char **, char **) = check_blas_can_load;

/* As safe for the history and the cache as being killed. */
static void give_up(const char *line) {
    terminal_abandon(); // NOLINT(bugprone-signal-handler): it calls only write and tcsetattr
    ssize_t written = write(STDERR_FILENO, line, strlen(line));
    (void)written;
    _exit(EXIT_FAILURE);
}

/* Jansson's parser would go on after a failed allocation, with characters missing. */
static void *allocate_for_json(size_t size) {
    void *block = malloc(size);
    if (!block)
        give_up("ptqlens: out of memory\n");
    return block;
}

static void on_lost_mapping(int number) {
    (void)number;
    give_up("ptqlens: a checkpoint or cache file was cut short, or its disk failed, while it was "
            "open\n");
}

void prepare_process(void) {
    gsl_set_error_handler_off();
    json_set_alloc_funcs(allocate_for_json, free);
    /* Each block reuses the last one's buffers; fresh pages would cost a tenth more. */
    mallopt(M_MMAP_THRESHOLD, REUSED_BLOCK_BYTES);
    mallopt(M_TRIM_THRESHOLD, 8 * REUSED_BLOCK_BYTES);
    signal(SIGBUS, on_lost_mapping);
    signal(SIGXFSZ, SIG_IGN); /* the write fails instead */
}
