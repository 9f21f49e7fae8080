/* Between weights as PyTorch has them and as the products take them. A few depths of one vector of
 * columns go through a buffer of "filters": a vector for each depth and tap. */
#include "bf16.h"

enum {
    MOST_DEPTH = 16, /* at a time */
    AHEAD_DEPTH = 4, /* the slices are too many streams for the processor to follow */
    FILTERS = MOST_DEPTH * MAX_SLICES + LANES,
};

/* The lanes of two vectors in turn, from lane n on. */
#define ZIP_1(n) (n), (n) + LANES
#define ZIP_2(n) ZIP_1(n), ZIP_1((n) + 1)
#define ZIP_4(n) ZIP_2(n), ZIP_2((n) + 2)
#if LANES == 4
#define ZIP ZIP_2
#elif LANES == 8
#define ZIP ZIP_4
#else
#define ZIP(n) ZIP_4(n), ZIP_4((n) + 4)
#endif
#ifdef __clang__
#define ZIPPED(a, b, first) __builtin_shufflevector(a, b, ZIP(first))
#else
#define ZIPPED(a, b, first) __builtin_shuffle(a, b, (integers){ZIP(first)})
#endif

void VARIANT(transpose)(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                        int64_t rows)
{
    vector lines[LANES], next[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++)
        lines[i] = i < rows ? load(from + i * from_stride) : splat(0);
    UNROLLED
    for (int round = 0; 1 << round < LANES; round++) {
        UNROLLED
        for (int i = 0; i < LANES / 2; i++) {
            next[2 * i] = ZIPPED(lines[i], lines[i + LANES / 2], 0);
            next[2 * i + 1] = ZIPPED(lines[i], lines[i + LANES / 2], LANES / 2);
        }
        UNROLLED
        for (int i = 0; i < LANES; i++)
            lines[i] = next[i];
    }
    UNROLLED
    for (int i = 0; i < LANES; i++)
        store(to + i * to_stride, lines[i]);
}

/* Sets `count` vectors from as many consecutive floats of each column. */
static void transpose_run(float *to, const float *from, int64_t stride, int64_t columns,
                          int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        VARIANT(transpose)(to + i * LANES, LANES, from + i, stride, columns);
}

/* Fetches the next call's share too: it lies too scattered for the processor to foresee. */
static void filters_load(const packing *p, float *filters, const float *weight, int64_t depths,
                         int64_t columns)
{
    const int64_t taps = p->taps;
    if (p->depth_stride == taps) {
        for (int64_t column = 0; column < columns; column++)
            for (int64_t i = 0; i < depths * taps; i += LINE_FLOATS)
                fetch(weight, column * p->column_stride + depths * taps + i);
        transpose_run(filters, weight, p->column_stride, columns, depths * taps);
        return;
    }
    for (int64_t d = 0; d < depths; d++, weight += p->depth_stride, filters += taps * LANES) {
        for (int64_t i = 0; i < columns * taps; i += LINE_FLOATS)
            fetch(weight, depths * p->depth_stride + i);
        if (taps == 1)
            store(filters, load_some(weight, columns, 0));
        else
            transpose_run(filters, weight, taps, columns, taps);
    }
}

static int64_t tap_of(const lowering *l, int64_t at)
{
    return l->slices[at].tap_row * l->window.columns.kernel + l->slices[at].tap_column;
}

/* Where the vector for a depth and a column lies in a packed slice. */
static int64_t packed_at(const packing *p, int64_t depth, int64_t column)
{
    int64_t row = p->is_paired ? depth / 2 : depth;
    return (column / PANEL * packing_rows(p) + row) * PANEL + column % PANEL;
}

INLINE void put(const packing *p, float *to, int64_t depth, vector value)
{
    if (p->is_paired)
        value = (vector)(depth % 2 ? (pairs)load(to) | as_second(value) : as_first(value));
    store(to, value);
}

static void pack_filter(const lowering *l, const packing *p, float *packed, int64_t depth,
                        const float *filter)
{
    const form_kernels *kind = VARIANT(kernels).forms[l->form];
    float slices[MAX_SLICES * LANES];
    if (kind->filter_to_slices)
        kind->filter_to_slices(slices, filter);
    for (int64_t at = 0; at < l->slice_count; at++) {
        fetch(packed, at * p->slice_floats + AHEAD_DEPTH * PANEL);
        put(p, packed + at * p->slice_floats, depth,
            load(kind->filter_to_slices ? slices + at * LANES : filter + tap_of(l, at) * LANES));
    }
}

static void pack(const lowering *l, const packing *p, strip part, float *packed,
                 const float *weight)
{
    float filters[FILTERS * LANES];
    const span columns = span_piece(p->columns, part.panel, PANEL);
    for (int64_t first = part.depth.begin; first < part.depth.end; first += MOST_DEPTH)
        for (int64_t column = columns.begin; column < columns.end; column += LANES) {
            int64_t depths = smaller(MOST_DEPTH, part.depth.end - first);
            filters_load(p, filters, weight + first * p->depth_stride + column * p->column_stride,
                         depths, smaller(LANES, columns.end - column));
            for (int64_t d = 0; d < depths; d++) {
                float *to = packed + packed_at(p, first + d, column);
                if (p->taps == 1)
                    put(p, to, first + d, load(filters + d * LANES));
                else
                    pack_filter(l, p, to, first + d, filters + d * p->taps * LANES);
            }
        }
}

/* Leaves alone the taps that have no slice. */
static void unpack_filter(const lowering *l, const packing *p, const float *packed, float *filter)
{
    const form_kernels *kind = VARIANT(kernels).forms[l->form];
    for (int64_t at = 0; at < l->slice_count; at++)
        fetch(packed, at * p->slice_floats + AHEAD_DEPTH * PANEL);
    if (kind->slices_to_filter)
        kind->slices_to_filter(filter, packed, p->slice_floats);
    for (int64_t at = 0; !kind->slices_to_filter && at < l->slice_count; at++)
        store(filter + tap_of(l, at) * LANES, load(packed + at * p->slice_floats));
}

static void filters_store(const packing *p, float *dweight, const float *filters, int64_t count,
                          int64_t columns, bool adds)
{
    for (int64_t i = 0; i < count; i += LANES) {
        for (int64_t column = 0; column < columns; column++)
            fetch(dweight, column * p->column_stride + count + i);
        if (!adds && columns == LANES && count - i >= LANES) {
            VARIANT(transpose)(dweight + i, p->column_stride, filters + i * LANES, LANES, LANES);
            continue;
        }
        float lines[LANES][LANES];
        VARIANT(transpose)(lines[0], LANES, filters + i * LANES, LANES, count - i);
        for (int64_t column = 0; column < columns; column++) {
            float *to = dweight + column * p->column_stride + i;
            vector before = adds ? load_some(to, count - i, 0) : splat(0);
            store_some(to, load(lines[column]) + before, count - i);
        }
    }
}

static void unpack(const lowering *l, const packing *p, strip part, const float *packed,
                   float *dweight, bool adds)
{
    float filters[FILTERS * LANES];
    memset(filters, 0, MOST_DEPTH * p->taps * sizeof(vector));
    const span columns = span_piece(p->columns, part.panel, PANEL);
    for (int64_t column = columns.begin; column < columns.end; column += LANES)
        for (int64_t first = part.depth.begin; first < part.depth.end; first += MOST_DEPTH) {
            int64_t depths = smaller(MOST_DEPTH, part.depth.end - first);
            for (int64_t d = 0; d < depths; d++)
                unpack_filter(l, p, packed + packed_at(p, first + d, column),
                              filters + d * p->taps * LANES);
            filters_store(p, dweight + first * p->depth_stride + column * p->column_stride, filters,
                          depths * p->taps, smaller(LANES, columns.end - column), adds);
        }
}

const packing_kernels VARIANT(packing) = {pack, unpack};
