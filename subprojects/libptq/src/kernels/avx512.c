/* A tile of 64 rows takes 24 of the 32 vector registers. */
#include <immintrin.h>

#define KERNEL ptq_kernel_avx512
#define KERNEL_NAME "avx512"
#define WIDTH 16
#define VECTORS 4

#define MULTIPLY_ADD _mm512_fmadd_ps
#define MINIMUM _mm512_min_ps
#define MAXIMUM _mm512_max_ps

#include "kernels/template.h"
