/* Which BF16 kernel a CPU gets. */
#include <stdlib.h>
#include <string.h>

#include "bf16/kernel.h"
#include "kernels/kernel.h"

static bool is_named(const char *name) {
    const char *wanted = getenv("PTQLENS_BF16_KERNEL");
    return wanted && strcmp(wanted, name) == 0;
}

#if PTQ_X86
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux kills a process that touches the tiles without its leave, which holds for all threads. */
static bool request_amx(void) {
    enum { AMX_BF16 = 1 << 22, AMX_TILE = 1 << 24, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx & AMX_BF16) &&
           (edx & AMX_TILE) &&
           syscall(SYS_arch_prctl, (long)REQUEST_PERMISSION, (long)TILE_DATA) == 0;
}

static bool has_amx(void) {
    static _Atomic enum { UNASKED, GRANTED, REFUSED } answer;
    if (answer == UNASKED)
        answer = request_amx() ? GRANTED : REFUSED;
    return answer == GRANTED;
}

/* Both kernels pack with AVX-512. */
static const PtqBf16Kernel *native_kernel(void) {
    if (ptq_kernel() != &ptq_kernel_avx512)
        return NULL;
    bool has_pairs = __builtin_cpu_supports("avx512bf16");
    if (!(has_pairs && is_named(ptq_bf16_avx512.name)) && has_amx())
        return &ptq_bf16_amx;
    return has_pairs ? &ptq_bf16_avx512 : NULL;
}

/* VDPBF16PS does twice the work of an FMA. AMD's cores issue as many of either; Intel's do not. */
static bool outruns_f32(const PtqBf16Kernel *kernel) {
    return kernel == &ptq_bf16_amx || (kernel == &ptq_bf16_avx512 && __builtin_cpu_is("amd"));
}
#else
static const PtqBf16Kernel *native_kernel(void) {
    return NULL;
}

static bool outruns_f32(const PtqBf16Kernel *kernel) {
    (void)kernel;
    return false;
}
#endif

const PtqBf16Kernel *ptq_bf16_kernel(void) {
    if (is_named(ptq_bf16_kernel_name(NULL)))
        return NULL;
    return is_named(ptq_bf16_portable.name) ? &ptq_bf16_portable : native_kernel();
}

const char *ptq_bf16_kernel_name(const PtqBf16Kernel *kernel) {
    return kernel ? kernel->name : "none";
}

bool ptq_bf16_is_preferred(void) {
    const PtqBf16Kernel *kernel = ptq_bf16_kernel();
    return kernel && (is_named(kernel->name) || outruns_f32(kernel));
}
