#include "tiles.h"

INLINE void fetch_some(forecast *ahead)
{
    if (!ahead || !ahead->runs)
        return;
    const int64_t end = smaller(ahead->done + ahead->pace, ahead->floats);
    for (int64_t at = ahead->done; at < end; at += LINE_FLOATS)
        __builtin_prefetch(ahead->values + at, 0, 2);
    ahead->done = end < ahead->floats ? end : 0;
    if (end == ahead->floats && --ahead->runs)
        ahead->values += ahead->stride;
}

/* Where a tile lies. Its last row and its last vector may reach past the result. */
typedef struct tile {
    const float *a, *b;
    int64_t rows, columns, column, at;
} tile;

INLINE void tile_store(const tiling *job, tile t, vector sums[][STRIP_VECTORS], int rows,
                       int vectors)
{
    const float *bias = job->bias, *addend = job->addend;
    float *c = job->c;
    const int64_t stride = job->c_stride;
    UNROLLED
    for (int row = 0; row < rows; row++, t.at += stride) {
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            const int64_t count = v + 1 < vectors ? LANES : t.columns - v * LANES;
            if (row + 1 == rows && t.rows < rows)
                return;
            vector sum = sums[row][v];
            if (bias)
                sum += load_some(bias + t.column + v * LANES, count, 0);
            if (addend)
                sum += load_some(addend + t.at + v * LANES, count, 0);
            store_some(c + t.at + v * LANES, sum, count);
        }
    }
}

/* Asks for row `row` of the result. */
INLINE void fetch_result(const tiling *job, const tile *t, int64_t row, int vectors)
{
    UNROLLED
    for (int at = 0; at < vectors * LANES; at += LINE_FLOATS) {
        fetch(job->c, t->at + row * job->c_stride + at);
        if (job->addend)
            fetch(job->addend, t->at + row * job->c_stride + at);
    }
}

INLINE void tile_multiply(const tiling *job, const tile *t, int rows, int vectors)
{
    const int64_t row_stride = job->a_row_stride, depth_stride = job->a_depth_stride;
    const int64_t last = (smaller(t->rows, rows) - 1) * row_stride;
    const float *a = t->a, *b = t->b;
    vector sums[TILE_ROWS][STRIP_VECTORS] = {0};
    for (int64_t turn = 0; turn * TURN_DEPTH < job->depth; turn++) {
        fetch_some(job->ahead[0]);
        fetch_some(job->ahead[1]);
        if (turn < rows && job->ahead[1])
            fetch_result(job, t, turn, vectors);
        const float *end = b + smaller(job->depth - turn * TURN_DEPTH, TURN_DEPTH) * STRIP;
        do {
            UNROLLED
            for (int i = 0; i < rows; i++) {
                UNROLLED
                for (int v = 0; v < vectors; v++)
                    sums[i][v] += a[i + 1 < rows ? i * row_stride : last] * load(b + v * LANES);
            }
            a += depth_stride;
            b += STRIP;
        } while (b < end);
    }
    tile_store(job, *t, sums, rows, vectors);
}

/* Each shape has a function of its own, which leaves its loop all the registers. */
#define SHAPE(rows, vectors)                                                                       \
    static void tile_##rows##_##vectors(const tiling *job, const tile *t)                          \
    {                                                                                              \
        tile_multiply(job, t, rows, vectors);                                                      \
    }
#if LANES == 16
#define SHAPES(rows) SHAPE(rows, 1) SHAPE(rows, 2) SHAPE(rows, 3) SHAPE(rows, 4)
#define WIDTHS(rows) tile_##rows##_1, tile_##rows##_2, tile_##rows##_3, tile_##rows##_4
#else
#define SHAPES(rows) SHAPE(rows, 1) SHAPE(rows, 2)
#define WIDTHS(rows) tile_##rows##_1, tile_##rows##_2
#endif

SHAPES(2)
SHAPES(4)
SHAPES(6)

static void (*const shapes[][STRIP_VECTORS])(const tiling *job, const tile *t) = {
    {WIDTHS(2)}, {WIDTHS(4)}, {WIDTHS(6)}};

void VARIANT(tiles_multiply)(const tiling *job)
{
    const float *a = job->a;
    for (int64_t row = 0; row < job->rows; row += TILE_ROWS, a += job->a_tile_stride)
        for (int64_t column = 0; column < job->columns; column += STRIP) {
            const tile t = {a,
                            job->strips + column / STRIP * job->strip_floats,
                            smaller(job->rows - row, TILE_ROWS),
                            smaller(job->columns - column, STRIP),
                            column,
                            row * job->c_stride + column};
            shapes[(t.rows - 1) / 2][(t.columns - 1) / LANES](job, &t);
        }
}

static float *strips_at(float *strips, int64_t depth, int64_t d, int64_t column)
{
    return strips + (column / STRIP * depth + d) * STRIP + column % STRIP;
}

void VARIANT(strips_fill)(float *strips, factor b, int64_t depth, int64_t columns)
{
    for (int64_t d = 0; !b.transposed && d < depth; d++)
        for (int64_t column = 0; column < columns; column += LANES) {
            fetch(b.values, (d + 8) * b.stride + column);
            store(strips_at(strips, depth, d, column),
                  load_some(b.values + d * b.stride + column, columns - column, 0));
        }
    for (int64_t column = 0; b.transposed && column < columns; column += LANES) {
        const float *from = b.values + column * b.stride;
        const int64_t count = smaller(columns - column, LANES);
        float *to = strips_at(strips, depth, 0, column);
        int64_t d = 0;
        for (; d + LANES <= depth; d += LANES) {
            for (int64_t i = LANES; i < smaller(columns - column, 2 * LANES); i++)
                fetch(from, i * b.stride + d);
            VARIANT(transpose)(to + d * STRIP, STRIP, from + d, b.stride, count);
        }
        for (; d < depth; d++)
            for (int64_t i = 0; i < LANES; i++)
                to[d * STRIP + i] = i < count ? from[i * b.stride + d] : 0;
    }
}
