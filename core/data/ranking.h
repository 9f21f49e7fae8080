/* Some of a source's shards, each with a key. It finds the lowest, and any change takes logarithmic
 * time. Zeroed, it is empty. */
#ifndef CORE_DATA_RANKING_H
#define CORE_DATA_RANKING_H

#include "base/memory.h"

typedef struct ranked {
    int64_t key;
    int64_t shard;
} ranked;

typedef struct ranking {
    LIST(ranked) heap;
    LIST(uint32_t) places; /* by shard: 1 more than its place in the heap, or 0 */
} ranking;

/* Adds the shard, or gives it another key. */
void ranking_set(ranking *all, int64_t shard, int64_t key);

/* It need not be there. */
void ranking_remove(ranking *all, int64_t shard);

/* Of equal keys, the lowest shard; NULL where there is none. It holds until the next change. */
static inline const ranked *ranking_first(const ranking *all)
{
    return all->heap.count ? all->heap.items : NULL;
}

/* Leaves it empty. */
void ranking_free(ranking *all);

#endif
