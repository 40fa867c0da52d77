/* Plain loops that the compiler vectorizes for each instruction set. */
#pragma once

#include <stdint.h>
#include <string.h>

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UNDER_THREAD_SANITIZER
#endif
#elif defined(__SANITIZE_THREAD__)
#define UNDER_THREAD_SANITIZER
#endif

/* For static functions with no parallel region inside. The loader picks the clone, before
 * ThreadSanitizer is ready for it. */
#if PTQLENS_SIMD && defined(__x86_64__) && defined(__GLIBC__) && !defined(UNDER_THREAD_SANITIZER)
#define VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORIZED
#endif

#define INLINE static inline __attribute__((always_inline))

INLINE float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint32_t float_to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* e^x within 3e-7, relative, and 0 where it would be subnormal; libm's does not vectorize. */
INLINE float vector_exp(float x) {
    const float shifter = 0x1.8p23f; /* adding it leaves a rounded integer in the low bits */
    float bounded = x < -87.0f ? -87.0f : x > 88.0f ? 88.0f : x;
    float shifted = bounded * 1.44269504f + shifter;
    float n = shifted - shifter;
    float r = bounded - n * 0.693359375f + n * 2.12194440e-4f;
    float series =
        1 + r * (1 + r * (1.0f / 2 +
                          r * (1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720))))));
    float power = float_from_bits((float_to_bits(shifted) + 127) << 23);
    return x < -87.0f ? 0 : series * power;
}
