/* Copies that change the order of elements, or repeat them. */
#include "streaming.h"

/* Whole vectors of its rows, a square at a time. Returns how many rows that was. */
static int64_t copy_transposed(float *to, int64_t stride, rectangle from)
{
    int64_t row = 0;
    for (; row + LANES <= from.rows; row += LANES)
        for (int64_t column = 0; column < from.columns; column += LANES) {
            const float *corner = from.values + row + column * from.column_stride;
            const int64_t count = smaller(from.columns - column, LANES);
            float square[LANES][LANES], *place = to + row * stride + column;
            if (count == LANES) {
                VARIANT(transpose)(place, stride, corner, from.column_stride, LANES);
                continue;
            }
            VARIANT(transpose)(square[0], LANES, corner, from.column_stride, count);
            for (int i = 0; i < LANES; i++)
                store_some(place + i * stride, load(square[i]), count);
        }
    return row;
}

static void copy(float *to, int64_t stride, const rectangle *given)
{
    const rectangle from = *given;
    const bool is_transposed = from.row_stride == 1 && from.column_stride > 1;
    for (int64_t row = is_transposed ? copy_transposed(to, stride, from) : 0; row < from.rows;
         row++) {
        const float *line = from.values + row * from.row_stride;
        float *place = to + row * stride;
        if (from.column_stride == 1)
            for (int64_t i = 0; i < from.columns; i += LANES) {
                fetch(line, i + larger(AHEAD, 4 * from.row_stride));
                store_some(place + i, load_some(line + i, from.columns - i, 0), from.columns - i);
            }
        else if (from.column_stride == 0)
            for (int64_t i = 0; i < from.columns; i += LANES)
                store_some(place + i, splat(*line), from.columns - i);
        else
            for (int64_t i = 0; i < from.columns; i++)
                place[i] = line[i * from.column_stride];
    }
}

const movement_kernels VARIANT(movement) = {copy};
