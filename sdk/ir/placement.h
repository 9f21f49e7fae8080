/* Planning memory by lifetime. */
#ifndef IR_PLACEMENT_H
#define IR_PLACEMENT_H

#include <stdint.h>

/* Its size and its offset are in any one unit. */
typedef struct allocation {
    int64_t size;
    int64_t first, last; /* the moments between which it is in use, both included */
    int64_t *offset;     /* receives its place */
    int64_t precedence;  /* of equal sizes the lowest is placed first, and then the earliest */
} allocation;

/* Places them at multiples of `alignment`, so that two in use together do not overlap, and returns
 * the size that they need. Reorders `all`. */
int64_t allocations_place(allocation *all, int64_t count, int64_t alignment);

#endif
