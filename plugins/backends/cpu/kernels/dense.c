/* Products of plain matrices, such as a linear layer's weight where it lies. A block of b stays in
 * the second cache while all of a passes it, and the next block is fetched meanwhile. */
#include "tiles.h"

enum {
    BLOCK_DEPTH = LANES == 16 ? 384 : 256,
    BLOCK_FLOATS = BLOCK_DEPTH * (LANES == 16 ? 256 : 192),
    GROUP_ROWS = 8 * TILE_ROWS, /* of a, which are whole lines if it is transposed */
};

/* Of a matrix, to be fetched in so many turns. */
static forecast forecast_of(factor of, int64_t rows, int64_t columns, int64_t turns)
{
    forecast made = {of.values, of.stride, of.transposed ? columns : rows,
                     .floats = of.transposed ? rows : columns};
    made.pace =
        round_up(divide_up(made.floats, larger(turns / larger(made.runs, 1), 1)), LINE_FLOATS);
    return made;
}

static int64_t turns_of(const tiling *job)
{
    return divide_up(job->rows, TILE_ROWS) * divide_up(job->columns, STRIP) *
           divide_up(job->depth, TURN_DEPTH);
}

/* To [depth][GROUP_ROWS]. Rows that lie far apart would push each other out of the cache. */
static void copy_transposed(float *to, factor a, int64_t rows, int64_t depth)
{
    for (int64_t d = 0; d < depth; d++, to += GROUP_ROWS)
        for (int64_t row = 0; row < rows; row += LANES)
            store(to + row, load_some(a.values + d * a.stride + row, rows - row, 0));
}

/* `block` has all but a. */
static void multiply_block(tiling block, factor a)
{
    _Alignas(vector) float copy[GROUP_ROWS * BLOCK_DEPTH];
    for (int64_t row = 0; row < block.rows; row += GROUP_ROWS) {
        const factor own = factor_from(a, row, 0);
        tiling group = block;
        group.rows = smaller(block.rows - row, GROUP_ROWS);
        group.c += row * block.c_stride;
        group.addend = block.addend ? block.addend + row * block.c_stride : NULL;
        group.a = a.transposed ? copy : own.values;
        group.a_row_stride = a.transposed ? 1 : a.stride;
        group.a_depth_stride = a.transposed ? GROUP_ROWS : 1;
        group.a_tile_stride = TILE_ROWS * group.a_row_stride;
        if (a.transposed)
            copy_transposed(copy, own, group.rows, block.depth);
        const int64_t later = smaller(block.rows - row - group.rows, GROUP_ROWS);
        forecast next = {0};
        if (later)
            next =
                forecast_of(factor_from(own, GROUP_ROWS, 0), later, block.depth, turns_of(&group));
        group.ahead[1] = &next;
        VARIANT(tiles_multiply)(&group);
    }
}

/* The length of the fewest even pieces of at most `most`, which is a multiple of `unit`. */
static int64_t even_length(int64_t count, int64_t most, int64_t unit)
{
    return round_up(divide_up(count, divide_up(count, most)), unit);
}

static void multiply(const dense_product *job)
{
    _Alignas(vector) float strips[BLOCK_FLOATS];
    const int64_t deep = even_length(job->depth, BLOCK_DEPTH, LINE_FLOATS);
    const int64_t wide = even_length(job->columns, BLOCK_FLOATS / deep / STRIP * STRIP, STRIP);
    for (int64_t column = 0, d = 0; column < job->columns;) {
        tiling block = {.rows = job->rows,
                        .columns = smaller(job->columns - column, wide),
                        .depth = smaller(job->depth - d, deep),
                        .strips = strips,
                        .c = job->c + column,
                        .c_stride = job->c_stride};
        block.strip_floats = block.depth * STRIP;
        block.addend = d ? block.c : job->addend ? job->addend + column : NULL;
        block.bias = d || !job->bias ? NULL : job->bias + column;
        VARIANT(strips_fill)(strips, factor_from(job->b, d, column), block.depth, block.columns);
        const factor a = factor_from(job->a, 0, d);
        d = d + deep < job->depth ? d + deep : 0;
        column += d ? 0 : wide;
        forecast next;
        if (column < job->columns) {
            next = forecast_of(factor_from(job->b, d, column), smaller(job->depth - d, deep),
                               smaller(job->columns - column, wide), turns_of(&block));
            block.ahead[0] = &next;
        }
        multiply_block(block, a);
    }
}

const dense_kernels VARIANT(dense) = {multiply};
