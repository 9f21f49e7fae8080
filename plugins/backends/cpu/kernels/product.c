/* The matrix products of lowered convolutions and of an LSTM's steps. They are many and small, and
 * their operands are packed already, so a library's call would spend much of its time copying them
 * again. */
#include "vector.h"

enum {
    TILE_ROWS = 6,        /* by two vectors: twelve sums, which fit sixteen registers */
    NARROW_TILE_ROWS = 9, /* by one vector: fewer sums would wait for each other */
    MOST_PANELS = LANES == 16 ? 2 : 1, /* side by side, where there are twice as many */
    BLOCK_DEPTH = 256,                 /* a panel of b stays in the first cache ... */
    BLOCK_ROWS = 144,                  /* ... and a block of a in the second */
    TILE_COPY = 8,                     /* floats: a tile's rows and some to spare */
    COPIED_TILE_FLOATS = BLOCK_DEPTH * TILE_ROWS + LINE_FLOATS,
};

/* The next panel of b often lies in main memory, so each tile fetches its share of it, a little in
 * each step. An integer, since the last panel's successor is no part of any array. */
typedef struct lookahead {
    uintptr_t address, stride;
} lookahead;

INLINE void tile(const product *job, const float *a, const float *b, float *c, lookahead *ahead,
                 int rows, int vectors)
{
    const int64_t row_stride = job->a_row_stride, depth_stride = job->a_depth_stride;
    const int64_t b_stride = job->b_row_stride, c_stride = job->c_row_stride;
    const int64_t b_panel = job->b_panel_stride, c_panel = job->c_panel_stride;
    lookahead next = *ahead;
    vector sums[NARROW_TILE_ROWS][2 * MOST_PANELS] = {0};
    UNROLLED
    for (int row = 0; row < rows; row++) {
        UNROLLED
        for (int at = 0; at < vectors * LANES; at += LINE_FLOATS)
            __builtin_prefetch(c + row * c_stride + at / PANEL * c_panel + at % PANEL);
    }
    for (int64_t left = job->depth; left > 0; left--, a += depth_stride, b += b_stride) {
        UNROLLED
        for (int v = 0; v < vectors; v += 2) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            __builtin_prefetch((const void *)(next.address + v / 2 * b_panel * sizeof *b));
        next.address += next.stride;
        UNROLLED
        for (int row = 0; row < rows; row++) {
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[row][v] += a[row * row_stride] * load(b + v / 2 * b_panel + v % 2 * LANES);
        }
    }
    *ahead = next;
    const bool adds = job->adds;
    UNROLLED
    for (int row = 0; row < rows; row++) {
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            float *to = c + row * c_stride + v / 2 * c_panel + v % 2 * LANES;
            store(to, adds ? sums[row][v] + load(to) : sums[row][v]);
        }
    }
}

/* The last two tiles share their rows evenly: a thin tile has too few sums to hide latency. */
INLINE int64_t tile_rows(int64_t left, int most)
{
    return left >= 2 * most ? most : left > most ? (left + 1) / 2 : left;
}

/* A product of one block, and what serves all its panels. */
typedef struct block {
    product of;
    bool is_a_copied, is_b_copied;
    int64_t ahead_stride;
} block;

INLINE void panels(const block *part, const float *a, const float *b, float *c, int vectors)
{
    const product *job = &part->of;
    const int tallest = vectors == 1 ? NARROW_TILE_ROWS : TILE_ROWS;
    lookahead next = {(uintptr_t)b + (vectors + 1) / 2 * job->b_panel_stride * sizeof(float),
                      part->ahead_stride};
    for (int64_t left = job->rows; left > 0;) {
        int64_t rows = tile_rows(left, part->is_a_copied ? TILE_ROWS : tallest);
        UNROLLED
        for (int height = tallest; height > 0; height--)
            if (rows == height)
                tile(job, a, b, c, &next, height, vectors);
        a += part->is_a_copied ? COPIED_TILE_FLOATS : rows * job->a_row_stride;
        c += rows * job->c_row_stride;
        left -= rows;
    }
}

/* Each width has a function of its own, which leaves its loops more registers. */
#define WIDTH(vectors)                                                                             \
    static void panels_##vectors(const block *part, const float *a, const float *b, float *c)      \
    {                                                                                              \
        panels(part, a, b, c, vectors);                                                            \
    }

WIDTH(1)
WIDTH(2)
#if LANES == 16
WIDTH(3)
WIDTH(4)
#define WIDTHS panels_1, panels_2, panels_3, panels_4
#else
#define WIDTHS panels_1, panels_2
#endif

static void (*const widths[])(const block *part, const float *a, const float *b,
                              float *c) = {WIDTHS};

/* Up to a vector beyond a's rows is read. */
static void copy_a(float *copy, const float *a, int64_t stride, int64_t rows, int64_t depth)
{
    for (int64_t d = 0; d < depth; d++, a += stride) {
        for (int64_t row = 0; row < rows; row += LINE_FLOATS)
            fetch(a, 8 * stride + row);
        float *to = copy + d * TILE_ROWS;
        for (int64_t row = 0; row < rows;
             row += tile_rows(rows - row, TILE_ROWS), to += COPIED_TILE_FLOATS)
            memcpy(to, a + row, sizeof(float[TILE_COPY]));
    }
}

static void copy_b(float *copy, const float *b, const product *job, int64_t columns, int64_t depth)
{
    for (int64_t d = 0; d < depth; d++, b += job->b_row_stride, copy += MOST_PANELS * PANEL)
        for (int64_t i = 0; i < columns; i += LANES) {
            const int64_t at = i / PANEL * job->b_panel_stride + i % PANEL;
            fetch(b, 16 * job->b_row_stride + at);
            store(copy + i, load(b + at));
        }
}

static block block_of(const product *job, int64_t row, int64_t depth)
{
    block part = {.of = *job};
    product *of = &part.of;
    of->rows = smaller(BLOCK_ROWS, job->rows - row);
    of->depth = smaller(BLOCK_DEPTH, job->depth - depth);
    of->a += row * job->a_row_stride + depth * job->a_depth_stride;
    of->b += depth * job->b_row_stride;
    of->c += row * job->c_row_stride;
    of->adds |= depth > 0;
    if (job->b_row_stride == PANEL)
        part.ahead_stride = divide_up(sizeof(float[PANEL]), divide_up(of->rows, TILE_ROWS));
    /* A transposed a costs a tile a cache line in each step, so where several panels will read a
     * deep one, each tile gets its own dense copy. */
    part.is_a_copied = job->a_depth_stride > 4 * LINE_FLOATS && of->depth >= 4 * LINE_FLOATS &&
                       job->columns > 2 * PANEL;
    if (part.is_a_copied)
        of->a_depth_stride = TILE_ROWS;
    /* Rows of b that lie far apart, by a power of two most of all, would push each other out of the
     * cache. */
    part.is_b_copied = job->b_row_stride >= 8 * LINE_FLOATS && of->rows >= 8 * TILE_ROWS;
    if (part.is_b_copied) {
        of->b_row_stride = MOST_PANELS * PANEL;
        of->b_panel_stride = PANEL;
    }
    return part;
}

static void multiply_block(const product *job, const block *part, int64_t index)
{
    _Alignas(vector) float tiles[BLOCK_ROWS / TILE_ROWS * COPIED_TILE_FLOATS];
    _Alignas(vector) float copy[BLOCK_DEPTH * MOST_PANELS * PANEL];
    const float *a = part->of.a + index * job->a_slice_stride;
    const float *b = part->of.b + index * job->b_slice_stride;
    float *c = part->of.c + index * job->c_slice_stride;
    if (part->is_a_copied)
        copy_a(tiles, a, job->a_depth_stride, part->of.rows, part->of.depth);
    for (int64_t left = job->columns; left > 0; left -= MOST_PANELS * PANEL) {
        const int64_t columns = smaller(left, MOST_PANELS * PANEL);
        if (part->is_b_copied)
            copy_b(copy, b, job, columns, part->of.depth);
        widths[columns / LANES - 1](part, part->is_a_copied ? tiles : a,
                                    part->is_b_copied ? copy : b, c);
        b += MOST_PANELS * job->b_panel_stride;
        c += MOST_PANELS * job->c_panel_stride;
    }
}

static void multiply(const product *job)
{
    for (int64_t depth = 0; depth < job->depth; depth += BLOCK_DEPTH)
        for (int64_t row = 0; row < job->rows; row += BLOCK_ROWS) {
            const block part = block_of(job, row, depth);
            for (int64_t index = 0; index <= job->further_slices; index++)
                multiply_block(job, &part, index);
        }
}

const product_kernels VARIANT(product) = {multiply};
