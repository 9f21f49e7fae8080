#include "ir/placement.h"

#include <stdlib.h>
#include <string.h>

static int larger_first(const void *left, const void *right)
{
    const allocation *a = left, *b = right;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    if (a->precedence != b->precedence)
        return a->precedence < b->precedence ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

static int64_t end_of(const allocation *placed, int64_t alignment)
{
    return *placed->offset + (placed->size + alignment - 1) / alignment * alignment;
}

/* Each, from the largest down, takes the lowest gap that fits. Those already placed are kept at the
 * front, by offset. */
int64_t allocations_place(allocation *all, int64_t count, int64_t alignment)
{
    int64_t total = 0;
    qsort(all, count, sizeof *all, larger_first);
    for (int64_t placed = 0; placed < count; placed++) {
        const allocation next = all[placed];
        *next.offset = 0;
        for (int64_t i = 0; i < placed && *all[i].offset < end_of(&next, alignment); i++)
            if (all[i].first <= next.last && next.first <= all[i].last &&
                *next.offset < end_of(&all[i], alignment))
                *next.offset = end_of(&all[i], alignment);
        int64_t at = placed;
        while (at > 0 && *all[at - 1].offset > *next.offset)
            at--;
        memmove(&all[at + 1], &all[at], (placed - at) * sizeof *all);
        all[at] = next;
        total = end_of(&next, alignment) > total ? end_of(&next, alignment) : total;
    }
    return total;
}
