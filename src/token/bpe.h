/* Byte-pair encoding: join neighbouring tokens, lowest rank first and then leftmost. */
#pragma once

#include "token/vocabulary.h"

typedef struct BpeRule BpeRule;
typedef struct BpeLink BpeLink;

typedef struct {
    BpeRule *rules; /* a hash table of [mask + 1] slots, by pair */
    size_t mask;
} Bpe;

/* Scratch memory of one caller, kept from word to word. Starts zeroed. */
typedef struct {
    BpeLink *links;
    uint64_t *heap;
    size_t link_capacity, heap_capacity, heap_count;
} BpeWorkspace;

/* Takes the file's model.merges, each either "a b" or ["a", "b"]. */
bool bpe_init(Bpe *bpe, const json_t *merges, const Vocabulary *vocabulary, Error *error);
void bpe_done(Bpe *bpe);

/* Merges one word's ids in place, lowering `count`. Takes O(n log n) time. */
bool bpe_merge(const Bpe *bpe, BpeWorkspace *workspace, int32_t *ids, size_t *count, Error *error);
void bpe_workspace_done(BpeWorkspace *workspace);
