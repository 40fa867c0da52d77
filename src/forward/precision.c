#include "forward/precision.h"

#include <string.h>

#include "base/text.h"
#include "ptq/bf16.h"
#include "ptq/runtime.h"

const char *const precision_names[PRECISION_COUNT] = {"f32", "bf16"};

bool precision_parse(const char *name, Precision *precision) {
    for (Precision known = 0; known < PRECISION_COUNT; known++)
        if (strcmp(name, precision_names[known]) == 0) {
            *precision = known;
            return true;
        }
    return false;
}

Precision precision_fastest(void) {
    return ptq_bf16_is_preferred() ? PRECISION_BF16 : PRECISION_F32;
}

bool precision_check(Precision precision, Error *error) {
    if (precision == PRECISION_F32)
        return true;
    const PtqBf16Kernel *kernel = ptq_bf16_kernel();
    if (!kernel)
        return error_set(error, "it needs AVX-512 BF16 or AMX, and neither is available");
    return ptq_bf16_passes_trial(kernel) ||
           error_set(error, "the %s kernel did not pass its trial", ptq_bf16_kernel_name(kernel));
}

KernelNames precision_kernels(Precision precision) {
    KernelNames names;
    if (precision == PRECISION_F32)
        text_format(names.text, sizeof names.text, "%s", ptq_kernel_name());
    else
        text_format(names.text, sizeof names.text, "%s+%s", ptq_kernel_name(),
                    ptq_bf16_kernel_name(ptq_bf16_kernel()));
    return names;
}
