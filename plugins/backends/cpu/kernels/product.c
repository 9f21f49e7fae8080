/* The matrix products of lowered convolutions and of an LSTM's steps. They are many and small, and
 * their operands are packed already, so a library's call would spend much of its time copying them
 * again. */
#include "vector.h"

enum {
    TILE_ROWS = 6, /* by two vectors: twelve sums, which fit sixteen registers */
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

INLINE void tile(const product *job, const float *a, float *c, lookahead *ahead, int rows,
                 int vectors)
{
    const int64_t row_stride = job->a_row_stride, depth_stride = job->a_depth_stride;
    const int64_t b_stride = job->b_row_stride, c_stride = job->c_row_stride;
    const int64_t b_panel = job->b_panel_stride, c_panel = job->c_panel_stride;
    const float *b = job->b;
    lookahead next = *ahead;
    vector sums[TILE_ROWS][2 * MOST_PANELS] = {0};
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
INLINE int64_t tile_rows(int64_t left)
{
    return left >= 2 * TILE_ROWS ? TILE_ROWS : left > TILE_ROWS ? (left + 1) / 2 : left;
}

INLINE void panels(const product *job, bool is_a_copied, int64_t ahead_stride, int vectors)
{
    const float *a = job->a;
    float *c = job->c;
    lookahead next = {(uintptr_t)job->b + (vectors + 1) / 2 * job->b_panel_stride * sizeof(float),
                      ahead_stride};
    for (int64_t left = job->rows; left > 0;) {
        int64_t rows = tile_rows(left);
        UNROLLED
        for (int height = TILE_ROWS; height > 0; height--)
            if (rows == height)
                tile(job, a, c, &next, height, vectors);
        a += is_a_copied ? COPIED_TILE_FLOATS : rows * job->a_row_stride;
        c += rows * job->c_row_stride;
        left -= rows;
    }
}

/* Each width has a function of its own, which leaves its loops more registers. */
#define WIDTH(vectors)                                                                             \
    static void panels_##vectors(const product *job, bool is_a_copied, int64_t ahead_stride)       \
    {                                                                                              \
        panels(job, is_a_copied, ahead_stride, vectors);                                           \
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

static void (*const widths[])(const product *job, bool is_a_copied,
                              int64_t ahead_stride) = {WIDTHS};

/* Rows that lie far apart, by a power of two most of all, would push each other out of the cache.
 */
static bool is_worth_copying(const product *job)
{
    return job->b_row_stride >= 8 * LINE_FLOATS && job->rows >= 8 * TILE_ROWS;
}

/* A transposed a costs a tile a cache line in each step, so where several panels will read a deep
 * one, each tile gets its own dense copy. Up to a vector beyond a's rows is read. */
static bool copy_a(float *copy, product *job)
{
    if (job->a_depth_stride <= 4 * LINE_FLOATS || job->depth < 4 * LINE_FLOATS ||
        job->columns <= 2 * PANEL)
        return false;
    for (int64_t d = 0; d < job->depth; d++) {
        const float *line = job->a + d * job->a_depth_stride;
        for (int64_t row = 0; row < job->rows; row += LINE_FLOATS)
            fetch(line, 8 * job->a_depth_stride + row);
        float *to = copy + d * TILE_ROWS;
        for (int64_t row = 0; row < job->rows;
             row += tile_rows(job->rows - row), to += COPIED_TILE_FLOATS)
            memcpy(to, line + row, sizeof(float[TILE_COPY]));
    }
    job->a = copy;
    job->a_depth_stride = TILE_ROWS;
    return true;
}

static void block(product *job)
{
    _Alignas(vector) float tiles[BLOCK_ROWS / TILE_ROWS * COPIED_TILE_FLOATS];
    const bool is_a_copied = copy_a(tiles, job);
    _Alignas(vector) float copy[BLOCK_DEPTH * MOST_PANELS * PANEL];
    bool is_packed = job->b_row_stride == PANEL;
    int64_t ahead_stride =
        is_packed ? divide_up(sizeof(float[PANEL]), divide_up(job->rows, TILE_ROWS)) : 0;
    for (int64_t left = job->columns; left > 0; left -= MOST_PANELS * PANEL) {
        const int64_t columns = smaller(left, MOST_PANELS * PANEL);
        product part = *job;
        if (is_worth_copying(job)) {
            for (int64_t d = 0; d < job->depth; d++)
                for (int64_t i = 0; i < columns; i += LANES) {
                    const int64_t at = i / PANEL * job->b_panel_stride + i % PANEL;
                    fetch(job->b, (d + 16) * job->b_row_stride + at);
                    store(copy + d * MOST_PANELS * PANEL + i,
                          load(job->b + d * job->b_row_stride + at));
                }
            part.b = copy;
            part.b_row_stride = MOST_PANELS * PANEL;
            part.b_panel_stride = PANEL;
        }
        widths[columns / LANES - 1](&part, is_a_copied, ahead_stride);
        job->b += MOST_PANELS * job->b_panel_stride;
        job->c += MOST_PANELS * job->c_panel_stride;
    }
}

static void multiply(const product *job)
{
    for (int64_t depth = 0; depth < job->depth; depth += BLOCK_DEPTH)
        for (int64_t row = 0; row < job->rows; row += BLOCK_ROWS) {
            product part = *job;
            part.rows = smaller(BLOCK_ROWS, job->rows - row);
            part.depth = smaller(BLOCK_DEPTH, job->depth - depth);
            part.a += row * job->a_row_stride + depth * job->a_depth_stride;
            part.b += depth * job->b_row_stride;
            part.c += row * job->c_row_stride;
            part.adds = job->adds || depth > 0;
            block(&part);
        }
}

const product_kernels VARIANT(product) = {multiply};
