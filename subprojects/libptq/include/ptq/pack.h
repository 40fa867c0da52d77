/* Codes of 2 to 8 bits in 32-bit words, low bits first. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum {
    PTQ_PACK_GAPLESS, /* one stream of bits, so a code may straddle two words */
    PTQ_PACK_ALIGNED, /* ⌊32 / bits⌋ codes a word, and the rest of it zero */
} PtqPackLayout;

typedef struct {
    int bits;
    PtqPackLayout layout;
} PtqPacking;

size_t ptq_packed_words(PtqPacking packing, size_t codes);

/* codes[rows, columns], each below 2^bits, as words[rows, ptq_packed_words(columns)]. */
void ptq_pack_rows(PtqPacking packing, const uint8_t *codes, size_t rows, size_t columns,
                   uint32_t *words);

/* The same down each column, as words[ptq_packed_words(rows), columns]. */
void ptq_pack_columns(PtqPacking packing, const uint8_t *codes, size_t rows, size_t columns,
                      uint32_t *words);
