/* A tile of 16 rows takes 12 of the 16 vector registers. */
#include <immintrin.h>

#define KERNEL ptq_kernel_avx2
#define INTEGER_KERNEL ptq_integer_avx2
#define KERNEL_NAME "avx2"
#define WIDTH 8
#define VECTORS 2
#define PRODUCT_DEPTH 256
#define PRODUCT_ROWS 64

#define MULTIPLY_ADD _mm256_fmadd_ps
#define MINIMUM _mm256_min_ps
#define MAXIMUM _mm256_max_ps

#define TOKEN_CODE int16_t
#define DOT_ADD(sums, tokens, weights)                                                             \
    ((sums) + (Ints)_mm256_madd_epi16((__m256i)(tokens), (__m256i)(weights)))

#include "kernels/integer_template.h"
#include "kernels/template.h"
