/* libFuzzer's entry, for the target that $FUZZ_TARGET names. tests/fuzz/run builds and runs it. */
#include <stdlib.h>
#include <string.h>

#include "ptq/runtime.h"
#include "targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const FuzzTarget *target;
    if (!target) {
        const char *name = getenv("FUZZ_TARGET");
        for (target = fuzz_targets; target->name && name && strcmp(target->name, name) != 0;)
            target++;
        ptq_set_threads(1);
    }
    if (!target->run)
        abort();
    target->run(bytes, size);
    return 0;
}
