/* Pooling. It treats the N * C planes alike, so the loops count planes as channels of sample 0. */
#include "definitions.h"

#include <math.h>
#include <string.h>

/* Where in x the window's first highest value lies, or its last NaN. */
static int64_t winner(const window *w, const float *x, int64_t plane, int64_t row, int64_t column)
{
    span rows = axis_taps(&w->rows, row), columns = axis_taps(&w->columns, column);
    int64_t best = -1;
    for (int64_t i = rows.begin; i < rows.end; i++)
        for (int64_t j = columns.begin; j < columns.end; j++) {
            int64_t at = input_index(w, 0, plane, axis_source(&w->rows, row, i),
                                     axis_source(&w->columns, column, j));
            if (best < 0 || x[at] > x[best] || isnan(x[at]))
                best = at;
        }
    return best;
}

void max_pool(const call *op)
{
    window w = window_of(op->program, op->node);
    const float *x = op->inputs[0];
    float *y = op->outputs[0];
    for (int64_t plane = 0; plane < w.batch * w.input_channels; plane++)
        for (int64_t row = 0; row < w.rows.output; row++)
            for (int64_t column = 0; column < w.columns.output; column++)
                *y++ = x[winner(&w, x, plane, row, column)];
}

void max_pool_backward(const call *op)
{
    window w = window_of(op->program, op->node);
    const float *dy = op->inputs[0], *x = op->inputs[1];
    float *dx = op->outputs[0];
    memset(dx, 0, th_shape_bytes(input_shape(op, 1)));
    for (int64_t plane = 0; plane < w.batch * w.input_channels; plane++)
        for (int64_t row = 0; row < w.rows.output; row++)
            for (int64_t column = 0; column < w.columns.output; column++)
                dx[winner(&w, x, plane, row, column)] += *dy++;
}

static int64_t area(const window *w, span rows, span columns)
{
    return w->rows.kernel ? w->rows.kernel * w->columns.kernel
                          : (rows.end - rows.begin) * (columns.end - columns.begin);
}

void average_pool(const call *op)
{
    window w = window_of(op->program, op->node);
    const float *x = op->inputs[0];
    float *y = op->outputs[0];
    for (int64_t plane = 0; plane < w.batch * w.input_channels; plane++)
        for (int64_t row = 0; row < w.rows.output; row++)
            for (int64_t column = 0; column < w.columns.output; column++) {
                span rows = axis_covered(&w.rows, row), columns = axis_covered(&w.columns, column);
                double sum = 0;
                for (int64_t i = rows.begin; i < rows.end; i++)
                    for (int64_t j = columns.begin; j < columns.end; j++)
                        sum += x[input_index(&w, 0, plane, i, j)];
                *y++ = (float)(sum / area(&w, rows, columns));
            }
}

void average_pool_backward(const call *op)
{
    window w = window_of(op->program, op->node);
    const float *dy = op->inputs[0];
    float *dx = op->outputs[0];
    memset(dx, 0, input_index(&w, w.batch, 0, 0, 0) * sizeof *dx);
    for (int64_t plane = 0; plane < w.batch * w.input_channels; plane++)
        for (int64_t row = 0; row < w.rows.output; row++)
            for (int64_t column = 0; column < w.columns.output; column++) {
                span rows = axis_covered(&w.rows, row), columns = axis_covered(&w.columns, column);
                float share = *dy++ / (float)area(&w, rows, columns);
                for (int64_t i = rows.begin; i < rows.end; i++)
                    for (int64_t j = columns.begin; j < columns.end; j++)
                        dx[input_index(&w, 0, plane, i, j)] += share;
            }
}
