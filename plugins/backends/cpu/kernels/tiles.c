#include "tiles.h"

INLINE void fetch_some(forecast *ahead)
{
    for (int64_t line = 0; line < ahead->pace && ahead->runs > 0; line++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        __builtin_prefetch((const void *)((uintptr_t)ahead->values + ahead->done * 4), 0, 2);
        ahead->done += LINE_FLOATS;
        if (ahead->done >= ahead->floats) {
            ahead->done = 0;
            ahead->values += --ahead->runs ? ahead->stride : 0;
        }
    }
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

INLINE void tile_multiply(const tiling *job, tile t, int rows, int vectors)
{
    const int64_t row_stride = job->a_row_stride, depth_stride = job->a_depth_stride;
    const int64_t last = (smaller(t.rows, rows) - 1) * row_stride;
    const float *a = t.a, *b = t.b;
    vector sums[TILE_ROWS][STRIP_VECTORS] = {0};
    for (int64_t done = 0, row = 0; done < job->depth; done += LINE_FLOATS, row++) {
        for (int i = 0; i < 2; i++)
            if (job->ahead[i])
                fetch_some(job->ahead[i]);
        for (int at = 0; row < rows && at < vectors * LANES; at += LINE_FLOATS) {
            fetch(job->c, t.at + row * job->c_stride + at);
            fetch(job->addend ? job->addend : job->c, t.at + row * job->c_stride + at);
        }
        const float *end = b + smaller(job->depth - done, LINE_FLOATS) * STRIP;
        for (; b < end; a += depth_stride, b += STRIP) {
            UNROLLED
            for (int i = 0; i < rows; i++) {
                UNROLLED
                for (int v = 0; v < vectors; v++)
                    sums[i][v] += a[i + 1 < rows ? i * row_stride : last] * load(b + v * LANES);
            }
        }
    }
    tile_store(job, t, sums, rows, vectors);
}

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
            UNROLLED
            for (int rows = TILE_ROWS; rows > 0; rows -= 2) {
                UNROLLED
                for (int vectors = STRIP_VECTORS; vectors > 0; vectors--)
                    if (round_up(t.rows, 2) == rows && divide_up(t.columns, LANES) == vectors)
                        tile_multiply(job, t, rows, vectors);
            }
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
            fetch(b.values, (d + 4) * b.stride + column);
            store(strips_at(strips, depth, d, column),
                  load_some(b.values + d * b.stride + column, columns - column, 0));
        }
    for (int64_t column = 0; b.transposed && column < columns; column += LANES) {
        const float *from = b.values + column * b.stride;
        const int64_t count = smaller(columns - column, LANES);
        float *to = strips_at(strips, depth, 0, column);
        int64_t d = 0;
        for (; d + LANES <= depth; d += LANES)
            VARIANT(transpose)(to + d * STRIP, STRIP, from + d, b.stride, count);
        for (; d < depth; d++)
            for (int64_t i = 0; i < LANES; i++)
                to[d * STRIP + i] = i < count ? from[i * b.stride + d] : 0;
    }
}
