/* OpenBLAS maps a buffer for each core as it is loaded, and retries for ever where a ulimit forbids
 * that. Only a check that runs before the libraries' constructors can say so. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "ptq/runtime.h"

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
