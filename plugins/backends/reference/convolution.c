/* Convolutions, and linear layers as convolutions of one pixel. */
#include "definitions.h"

/* Of `count` channels, those in the group that channel `at` of `total` belongs to. */
static span group_of(const window *w, int64_t at, int64_t total, int64_t count)
{
    int64_t group = at / (total / w->groups), each = count / w->groups;
    return (span){group * each, (group + 1) * each};
}

static int64_t weight_index(const window *w, int64_t o, int64_t c, int64_t i, int64_t j)
{
    int64_t sources = w->input_channels / w->groups;
    return ((o * sources + c % sources) * w->rows.kernel + i) * w->columns.kernel + j;
}

/* The output position whose tap `tap` lies on input position `at`, or -1. */
static int64_t axis_reader(const window_axis *along, int64_t at, int64_t tap)
{
    int64_t offset = at + along->padding - tap;
    bool exists =
        offset >= 0 && offset % along->stride == 0 && offset / along->stride < along->output;
    return exists ? offset / along->stride : -1;
}

static double output_value(const window *w, const float *x, const float *weight, int64_t n,
                           int64_t o, int64_t row, int64_t column)
{
    span rows = axis_taps(&w->rows, row), columns = axis_taps(&w->columns, column);
    span sources = group_of(w, o, w->output_channels, w->input_channels);
    double sum = 0;
    for (int64_t i = rows.begin; i < rows.end; i++)
        for (int64_t j = columns.begin; j < columns.end; j++)
            for (int64_t c = sources.begin; c < sources.end; c++)
                sum += (double)weight[weight_index(w, o, c, i, j)] *
                       x[input_index(w, n, c, axis_source(&w->rows, row, i),
                                     axis_source(&w->columns, column, j))];
    return sum;
}

void convolution(const call *op)
{
    window w = window_of(op->program, op->node);
    const float *x = op->inputs[0], *weight = op->inputs[1], *bias = op->inputs[2];
    float *y = op->outputs[0];
    for (int64_t n = 0; n < w.batch; n++)
        for (int64_t o = 0; o < w.output_channels; o++)
            for (int64_t row = 0; row < w.rows.output; row++)
                for (int64_t column = 0; column < w.columns.output; column++)
                    *y++ = (float)(output_value(&w, x, weight, n, o, row, column) +
                                   (bias ? bias[o] : 0));
}

static double input_gradient(const window *w, const float *dy, const float *weight, int64_t n,
                             int64_t c, int64_t row, int64_t column)
{
    span readers = group_of(w, c, w->input_channels, w->output_channels);
    double sum = 0;
    for (int64_t i = 0; i < w->rows.kernel; i++)
        for (int64_t j = 0; j < w->columns.kernel; j++) {
            int64_t reader_row = axis_reader(&w->rows, row, i);
            int64_t reader_column = axis_reader(&w->columns, column, j);
            if (reader_row < 0 || reader_column < 0)
                continue;
            for (int64_t o = readers.begin; o < readers.end; o++)
                sum += (double)weight[weight_index(w, o, c, i, j)] *
                       dy[output_index(w, n, o, reader_row, reader_column)];
        }
    return sum;
}

void convolution_backward_data(const call *op)
{
    window w = window_of(op->program, op->node);
    const float *dy = op->inputs[0], *weight = op->inputs[1];
    float *dx = op->outputs[0];
    for (int64_t n = 0; n < w.batch; n++)
        for (int64_t c = 0; c < w.input_channels; c++)
            for (int64_t row = 0; row < w.rows.input; row++)
                for (int64_t column = 0; column < w.columns.input; column++)
                    *dx++ = (float)input_gradient(&w, dy, weight, n, c, row, column);
}

static double weight_gradient(const window *w, const float *dy, const float *x, int64_t o,
                              int64_t c, int64_t i, int64_t j)
{
    double sum = 0;
    for (int64_t row = 0; row < w->rows.output; row++)
        for (int64_t column = 0; column < w->columns.output; column++) {
            int64_t source_row = axis_source(&w->rows, row, i);
            int64_t source_column = axis_source(&w->columns, column, j);
            if (source_row < 0 || source_row >= w->rows.input || source_column < 0 ||
                source_column >= w->columns.input)
                continue;
            for (int64_t n = 0; n < w->batch; n++)
                sum += (double)dy[output_index(w, n, o, row, column)] *
                       x[input_index(w, n, c, source_row, source_column)];
        }
    return sum;
}

static double bias_gradient(const window *w, const float *dy, int64_t o)
{
    double sum = 0;
    for (int64_t n = 0; n < w->batch; n++)
        for (int64_t pixel = 0; pixel < w->rows.output * w->columns.output; pixel++)
            sum += dy[output_index(w, n, o, 0, 0) + pixel];
    return sum;
}

void convolution_backward_weights(const call *op)
{
    window w = window_of(op->program, op->node);
    const float *dy = op->inputs[0], *x = op->inputs[1];
    float *dweight = op->outputs[0], *dbias = op->outputs[1];
    for (int64_t o = 0; dweight && o < w.output_channels; o++) {
        span sources = group_of(&w, o, w.output_channels, w.input_channels);
        for (int64_t c = sources.begin; c < sources.end; c++)
            for (int64_t i = 0; i < w.rows.kernel; i++)
                for (int64_t j = 0; j < w.columns.kernel; j++)
                    *dweight++ = (float)weight_gradient(&w, dy, x, o, c, i, j);
    }
    for (int64_t o = 0; dbias && o < w.output_channels; o++)
        dbias[o] = (float)bias_gradient(&w, dy, o);
}
