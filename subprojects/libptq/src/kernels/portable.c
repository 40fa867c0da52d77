/* Four floats a vector, which the compiler maps to SSE2, NEON or scalar code. */
#define KERNEL ptq_kernel_portable
#define INTEGER_KERNEL ptq_integer_portable
#define KERNEL_NAME "portable"
#define WIDTH 4
#define VECTORS 2

#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))

#ifdef __SSE__
#include <xmmintrin.h>
#define MINIMUM _mm_min_ps
#define MAXIMUM _mm_max_ps
#else
#define MINIMUM(a, b) choose((a) < (b), a, b)
#define MAXIMUM(a, b) choose((a) > (b), a, b)
#endif

#define TOKEN_CODE int16_t

#ifdef __SSE2__
#include <emmintrin.h>
#define DOT_ADD(sums, tokens, weights)                                                             \
    ((sums) + (Ints)_mm_madd_epi16((__m128i)(tokens), (__m128i)(weights)))
#else
#define LOW_HALF(words) ((((words)&0xFFFF) ^ 0x8000) - 0x8000)
#define DOT_ADD(sums, tokens, weights)                                                             \
    ((sums) + LOW_HALF(tokens) * LOW_HALF(weights) + ((tokens) >> 16) * ((weights) >> 16))
#endif

#include "kernels/integer_template.h"
#include "kernels/template.h"
