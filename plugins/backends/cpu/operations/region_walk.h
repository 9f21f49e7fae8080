/* Cuts a region's positions into tiles, and those into rectangles of its last two axes. */
#ifndef CPU_REGION_WALK_H
#define CPU_REGION_WALK_H

#include "../sizes.h"
#include "ir/regions.h"

enum {
    TILE = 512,
    LONG_RUN = 96, /* from here on a tile is a single run, and is read where it lies */
};

/* Goes through a tile in rectangles: `rows` runs along the last axis. */
typedef struct walk {
    const region *of;
    int64_t position[TH_MAX_RANK];
    int64_t done, count, rows, run;
} walk;

static inline void walk_advance(walk *at, int axis, int64_t by)
{
    at->position[axis] += by;
    for (; axis > 0 && at->position[axis] == at->of->dims[axis]; axis--) {
        at->position[axis] = 0;
        at->position[axis - 1]++;
    }
}

static inline walk walk_begin(const region *of, int64_t first)
{
    walk at = {.of = of};
    for (int axis = of->rank - 1; axis >= 0; first /= of->dims[axis--])
        at.position[axis] = first % of->dims[axis];
    return at;
}

static inline bool walk_next(walk *at)
{
    const int last = at->of->rank - 1;
    const int64_t *dims = at->of->dims;
    at->done += at->rows * at->run;
    if (at->rows > 1)
        walk_advance(at, last - 1, at->rows);
    else
        walk_advance(at, last, at->run);
    const int64_t left = at->count - at->done;
    at->run = smaller(left, dims[last] - at->position[last]);
    at->rows =
        last && at->run == dims[last] && left >= 2 * at->run
            ? smaller((uint32_t)left / (uint32_t)at->run, dims[last - 1] - at->position[last - 1])
            : 1;
    return left > 0;
}

/* Begins the next tile where the walk stands. It has whole runs if they are short, and else a part
 * of one in which no padding begins or ends. */
static inline void walk_take_tile(walk *at, int64_t left)
{
    const region *of = at->of;
    const int last = of->rank - 1;
    const int64_t length = of->dims[last], here = at->position[last];
    int64_t end = length;
    for (const region_load *load = of->loads; load < of->loads + of->load_count; load++) {
        const int64_t edge = here < load->inside.begin ? load->inside.begin : load->inside.end;
        if (load->padded_axis == last && edge > here)
            end = smaller(end, edge);
    }
    at->done = at->rows = at->run = 0;
    at->count =
        smaller(left, length < LONG_RUN ? TILE / length * length : smaller(end - here, TILE));
}

static inline int64_t walk_offset(const walk *at, const int64_t *strides)
{
    int64_t offset = 0;
    for (int axis = 0; axis < at->of->rank; axis++)
        offset += at->position[axis] * strides[axis];
    return offset;
}

static inline int64_t row_stride_of(const region *of, const int64_t *strides)
{
    return of->rank > 1 ? strides[of->rank - 2] : 0;
}

/* The part of the rectangle's `length` along an axis that is not padding. */
static inline span inside_along(const walk *at, const region_load *load, int axis, int64_t length)
{
    if (load->padded_axis != axis || axis < 0)
        return (span){0, length};
    const int64_t begin = smaller(larger(load->inside.begin - at->position[axis], 0), length);
    return (span){begin, smaller(larger(load->inside.end - at->position[axis], begin), length)};
}

#endif
