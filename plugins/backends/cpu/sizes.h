/* Arithmetic on sizes. */
#ifndef CPU_SIZES_H
#define CPU_SIZES_H

#include "ir/nodes.h"

#define LINE_FLOATS 16  /* a cache line, and the widest vector */
#define TILE_FLOATS 512 /* what an update takes through all its nodes at a time */

static inline int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t count, int64_t divisor)
{
    return (count + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t count, int64_t multiple)
{
    return divide_up(count, multiple) * multiple;
}

static inline int64_t span_length(span whole)
{
    return whole.end - whole.begin;
}

static inline bool span_has(span whole, int64_t at)
{
    return at >= whole.begin && at < whole.end;
}

/* Piece `index` of `pieces` nearly equal ones. */
static inline span span_share(span whole, int64_t index, int64_t pieces)
{
    int64_t length = span_length(whole);
    return (span){whole.begin + length * index / pieces,
                  whole.begin + length * (index + 1) / pieces};
}

/* Piece `index` of 0 .. count, where all but the last are `length` long. */
static inline span span_piece(int64_t count, int64_t index, int64_t length)
{
    return (span){index * length, smaller((index + 1) * length, count)};
}

#endif
