/* Max and average pooling. A thread of the backward pass gathers, so it needs no atomics. */
#include "windows.cuh"

DEVICE float area_of(const pooling &op, int32_t row, int32_t column)
{
    if (op.rows.kernel)
        return (float)(op.rows.kernel * op.columns.kernel);
    range rows = inputs_of(op.rows, row), columns = inputs_of(op.columns, column);
    return (float)((rows.end - rows.begin) * (columns.end - columns.begin));
}

/* Which tap of output (row, column) lies on input (i, j). */
DEVICE float tap_of(const pooling &op, int32_t row, int32_t column, int32_t i, int32_t j)
{
    return (float)((i - window_start(op.rows, row)) * op.columns.kernel + j -
                   window_start(op.columns, column));
}

template <int W> static __global__ void forward_kernel(pooling op)
{
    take_turn();
    const uint32_t at = thread_number() * W;
    const position out = position_of(at, op.rows.output, op.columns.output, op.channels);
    if (out.sample >= op.batch)
        return;
    const range rows = inputs_of(op.rows, out.row), columns = inputs_of(op.columns, out.column);
    pack<W> y = filled<W>(op.is_max ? -INFINITY : 0);
    pack<W> winners = filled<W>(tap_of(op, out.row, out.column, rows.begin, columns.begin));
    for (int32_t i = rows.begin; i < rows.end; i++)
        for (int32_t j = columns.begin; j < columns.end; j++) {
            uint32_t pixel = (out.sample * op.rows.input + i) * op.columns.input + j;
            pack<W> x = load<W>(op.x, pixel * op.channels + out.channel);
            float tap = tap_of(op, out.row, out.column, i, j);
            EACH_LANE (k, W) {
                bool wins = x[k] > y[k] || isnan(x[k]);
                winners[k] = wins ? tap : winners[k];
                y[k] = !op.is_max ? y[k] + x[k] : wins ? x[k] : y[k];
            }
        }
    float factor = op.is_max ? 1 : 1 / area_of(op, out.row, out.column);
    EACH_LANE (k, W)
        y[k] *= factor;
    store(op.y, at, y);
    store(op.winners, at, winners);
}

template <int W> static __global__ void backward_kernel(pooling op)
{
    take_turn();
    const uint32_t at = thread_number() * W;
    const position in = position_of(at, op.rows.input, op.columns.input, op.channels);
    if (in.sample >= op.batch)
        return;
    const range rows = outputs_of(op.rows, in.row), columns = outputs_of(op.columns, in.column);
    pack<W> dx = filled<W>(0);
    for (int32_t i = rows.begin; i < rows.end; i++)
        for (int32_t j = columns.begin; j < columns.end; j++) {
            uint32_t pixel = (in.sample * op.rows.output + i) * op.columns.output + j;
            pack<W> dy = load<W>(op.y, pixel * op.channels + in.channel);
            if (op.is_max) {
                pack<W> winners = load<W>(op.winners, pixel * op.channels + in.channel);
                float tap = tap_of(op, i, j, in.row, in.column);
                EACH_LANE (k, W)
                    dx[k] += winners[k] == tap ? dy[k] : 0;
            } else {
                float factor = 1 / area_of(op, i, j);
                EACH_LANE (k, W)
                    dx[k] += dy[k] * factor;
            }
        }
    store(op.x, at, dx);
}

static th_status forward_launch(const void *arguments, const pass *now, th_error *error)
{
    const pooling &op = *static_cast<const pooling *>(arguments);
    uint32_t count = op.batch * op.rows.output * op.columns.output * op.channels;
    return op.channels % WIDE ? launch_threads(forward_kernel<1>, count, op, now, error)
                              : launch_threads(forward_kernel<WIDE>, count / WIDE, op, now, error);
}

static th_status backward_launch(const void *arguments, const pass *now, th_error *error)
{
    const pooling &op = *static_cast<const pooling *>(arguments);
    uint32_t count = op.batch * op.rows.input * op.columns.input * op.channels;
    return op.channels % WIDE ? launch_threads(backward_kernel<1>, count, op, now, error)
                              : launch_threads(backward_kernel<WIDE>, count / WIDE, op, now, error);
}

METHOD(pooling, pooling, winners, forward_launch);
METHOD(pooling_backward, pooling, winners, backward_launch);
