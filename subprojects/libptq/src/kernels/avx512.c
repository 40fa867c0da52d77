/* A tile of 64 rows takes 24 of the 32 vector registers. */
#include <immintrin.h>

#define KERNEL ptq_kernel_avx512
#define INTEGER_KERNEL ptq_integer_avx512
#define KERNEL_NAME "avx512"
#define WIDTH 16
#define VECTORS 4
#define PRODUCT_DEPTH 768
#define PRODUCT_ROWS SIZE_MAX

#define MULTIPLY_ADD _mm512_fmadd_ps
#define MINIMUM _mm512_min_ps
#define MAXIMUM _mm512_max_ps
#define LOOK_UP_16(table, index) _mm512_permutexvar_ps((__m512i)(index), table)

#define TOKEN_CODE int16_t
#define DOT_ADD(sums, tokens, weights)                                                             \
    ((sums) + (Ints)_mm512_madd_epi16((__m512i)(tokens), (__m512i)(weights)))

#include "kernels/integer_template.h"
#include "kernels/template.h"
