/* Only the integer layer gains from VNNI. vpdpbusd takes unsigned bytes, then signed ones, and does
 * not saturate. */
#include <immintrin.h>

#define INTEGER_KERNEL ptq_integer_avx512vnni
#define KERNEL_NAME "avx512vnni"
#define WIDTH 16
#define VECTORS 4

#define MINIMUM _mm512_min_ps
#define MAXIMUM _mm512_max_ps

#define TOKEN_CODE uint8_t
#define DOT_ADD(sums, tokens, weights)                                                             \
    ((Ints)_mm512_dpbusd_epi32((__m512i)(sums), (__m512i)(tokens), (__m512i)(weights)))

#include "kernels/integer_template.h"
