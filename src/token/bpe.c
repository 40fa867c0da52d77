#include "token/bpe.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/memory.h"

struct BpeRule {
    int32_t left, right, merged;
    uint32_t rank; /* from 1; 0 marks an empty slot */
};

/* A word is a list linked through its positions, so that a merge moves nothing. */
struct BpeLink {
    int32_t previous, next;
};

enum { NONE = -1 };

/* The pair's slot, or the empty one where it would go. */
static BpeRule *find_rule(const Bpe *bpe, int32_t left, int32_t right) {
    int32_t pair[] = {left, right};
    for (size_t slot = XXH3_64bits(pair, sizeof pair);; slot++) {
        BpeRule *rule = &bpe->rules[slot & bpe->mask];
        if (rule->rank == 0 || (rule->left == left && rule->right == right))
            return rule;
    }
}

static bool add_rule(Bpe *bpe, const json_t *merge, uint32_t rank, const Vocabulary *vocabulary,
                     Error *error) {
    const char *left = json_string_value(merge), *right = NULL;
    size_t left_length = 0;
    if (left) {
        left_length = strcspn(left, " ");
        right = left[left_length] ? left + left_length + 1 : NULL;
    } else if (json_array_size(merge) == 2) {
        left = json_string_value(json_array_get(merge, 0));
        left_length = json_string_length(json_array_get(merge, 0));
        right = json_string_value(json_array_get(merge, 1));
    }
    if (!left || !right)
        return error_set(error, "merge %u is not a pair of tokens", rank);
    char *joined = memory_printf(error, "%.*s%s", (int)left_length, left, right);
    if (!joined)
        return false;
    BpeRule rule = {vocabulary_find(vocabulary, left, left_length),
                    vocabulary_find(vocabulary, right, strlen(right)),
                    vocabulary_find(vocabulary, joined, strlen(joined)), rank};
    free(joined);
    if (rule.left < 0 || rule.right < 0 || rule.merged < 0)
        return error_set(error, "merge %u, of \"%.*s\" and \"%s\", needs a token that is missing",
                         rank, (int)left_length, left, right);
    *find_rule(bpe, rule.left, rule.right) = rule;
    return true;
}

bool bpe_init(Bpe *bpe, const json_t *merges, const Vocabulary *vocabulary, Error *error) {
    if (!json_is_array(merges))
        return error_set(error, "model.merges is not a list");
    size_t count = json_array_size(merges), slots = 1;
    while (slots < 2 * count)
        slots *= 2;
    *bpe = (Bpe){memory_new(slots, sizeof *bpe->rules, error), slots - 1};
    if (!bpe->rules)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!add_rule(bpe, json_array_get(merges, i), i + 1, vocabulary, error))
            return false;
    return true;
}

void bpe_done(Bpe *bpe) {
    free(bpe->rules);
}

static void heap_push(BpeWorkspace *workspace, uint64_t key) {
    uint64_t *heap = workspace->heap;
    size_t hole = workspace->heap_count++;
    for (; hole > 0 && heap[(hole - 1) / 2] > key; hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = key;
}

static uint64_t heap_pop(BpeWorkspace *workspace) {
    uint64_t *heap = workspace->heap;
    size_t count = --workspace->heap_count, hole = 0;
    uint64_t least = heap[0], last = heap[count];
    for (size_t child = 1; child < count; hole = child, child = 2 * child + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= last)
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = last;
    return least;
}

/* The rule for the token at `position` and the next one, or NULL. */
static const BpeRule *rule_at(const Bpe *bpe, const BpeLink *links, const int32_t *ids,
                              int32_t position) {
    if (position == NONE || links[position].next == NONE)
        return NULL;
    const BpeRule *rule = find_rule(bpe, ids[position], ids[links[position].next]);
    return rule->rank ? rule : NULL;
}

/* A key has the rank above the position, so the least is the next merge to make. */
static void offer(const Bpe *bpe, BpeWorkspace *workspace, const int32_t *ids, int32_t position) {
    const BpeRule *rule = rule_at(bpe, workspace->links, ids, position);
    if (rule)
        heap_push(workspace, (uint64_t)rule->rank << 32 | (uint32_t)position);
}

bool bpe_merge(const Bpe *bpe, BpeWorkspace *workspace, int32_t *ids, size_t *count, Error *error) {
    if (*count < 2)
        return true;
    if (*count > INT32_MAX)
        return error_set(error, "the text has a word of more than 2 GB");
    /* The heap starts below `count` keys, and each merge takes one and adds at most two. */
    if (!memory_reserve(&workspace->links, &workspace->link_capacity, *count, sizeof(BpeLink),
                        error) ||
        !memory_reserve(&workspace->heap, &workspace->heap_capacity, 2 * *count, sizeof(uint64_t),
                        error))
        return false;
    BpeLink *links = workspace->links;
    int32_t length = (int32_t)*count;
    for (int32_t i = 0; i < length; i++) {
        links[i] = (BpeLink){i - 1, i + 1 < length ? i + 1 : NONE};
        offer(bpe, workspace, ids, i);
    }
    while (workspace->heap_count > 0) {
        uint64_t key = heap_pop(workspace);
        int32_t left = (int32_t)(key & UINT32_MAX);
        const BpeRule *rule = rule_at(bpe, links, ids, left);
        if (!rule || rule->rank != key >> 32)
            continue; /* an earlier merge took one of the pair */
        int32_t right = links[left].next, after = links[right].next;
        ids[left] = rule->merged;
        links[left].next = after;
        links[right].next = NONE;
        if (after != NONE)
            links[after].previous = left;
        offer(bpe, workspace, ids, links[left].previous);
        offer(bpe, workspace, ids, left);
    }
    *count = 0;
    for (int32_t i = 0; i != NONE; i = links[i].next)
        ids[(*count)++] = ids[i];
    return true;
}

void bpe_workspace_done(BpeWorkspace *workspace) {
    free(workspace->links);
    free(workspace->heap);
}
