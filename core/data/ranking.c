#include "data/ranking.h"

static bool precedes(ranked a, ranked b)
{
    return a.key != b.key ? a.key < b.key : a.shard < b.shard;
}

static void put(ranking *all, size_t place, ranked one)
{
    all->heap.items[place] = one;
    all->places.items[one.shard] = (uint32_t)place + 1;
}

/* Moves the hole at `place` up or down to where `one` belongs. */
static void settle(ranking *all, size_t place, ranked one)
{
    const ranked *heap = all->heap.items;
    for (; place > 0 && precedes(one, heap[(place - 1) / 2]); place = (place - 1) / 2)
        put(all, place, heap[(place - 1) / 2]);
    for (size_t child; (child = 2 * place + 1) < all->heap.count; place = child) {
        child += child + 1 < all->heap.count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], one))
            break;
        put(all, place, heap[child]);
    }
    put(all, place, one);
}

void ranking_set(ranking *all, int64_t shard, int64_t key)
{
    while (all->places.count <= (size_t)shard)
        *list_add(&all->places) = 0;
    const ranked one = {key, shard};
    size_t place = all->places.items[shard];
    if (!place)
        *list_add(&all->heap) = one;
    settle(all, (place ? place : all->heap.count) - 1, one);
}

void ranking_remove(ranking *all, int64_t shard)
{
    size_t place = (size_t)shard < all->places.count ? all->places.items[shard] : 0;
    if (!place)
        return;
    all->places.items[shard] = 0;
    const ranked last = all->heap.items[--all->heap.count];
    if (last.shard != shard)
        settle(all, place - 1, last);
}

void ranking_free(ranking *all)
{
    free(all->heap.items);
    free(all->places.items);
    *all = (ranking){0};
}
