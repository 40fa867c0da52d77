/* Four floats a vector, which the compiler maps to SSE2, NEON or scalar code. */
#define KERNEL ptq_kernel_portable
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

#include "kernels/template.h"
