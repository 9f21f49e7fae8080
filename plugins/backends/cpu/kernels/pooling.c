/* Pooling. Each pixel of a result comes from a patch of the operand: forward its window, backward
 * the outputs whose windows cover it. */
#include "streaming.h"

typedef enum reduction {
    AVERAGE,
    MAXIMUM,
    WINNERS_SUM /* of the gradients whose winner is this pixel */
} reduction;

typedef struct pooling {
    reduction kind;
    const float *from;
    int64_t width, channels; /* of that */
    int64_t ahead;
    float *to;
    float *winners; /* the bits of integers: written beside `to`, or read beside `from` */
} pooling;

INLINE void patch_maximum(pooling job, int64_t pixel, int64_t corner, int64_t rows, int64_t columns)
{
    for (int64_t c = 0; c < job.channels; c += LANES) {
        vector best = load_ahead(job.from + corner * job.channels + c, job.ahead);
        integers winner = (integers){0} + (int32_t)corner;
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = i == 0; j < columns; j++) {
                const int64_t at = corner + i * job.width + j;
                vector value = load(job.from + at * job.channels + c);
                integers wins = (value > best) | is_nan(value);
                best = choose(wins, value, best);
                winner = (wins & (int32_t)at) | (~wins & winner);
            }
        store_stream(job.to + pixel * job.channels + c, best);
        store_stream(job.winners + pixel * job.channels + c, (vector)winner);
    }
}

INLINE void patch_sum(pooling job, int64_t pixel, int64_t corner, int64_t rows, int64_t columns,
                      float share)
{
    for (int64_t c = 0; c < job.channels; c += LANES) {
        vector total = {0};
        fetch(job.from + corner * job.channels + c, job.ahead);
        if (job.kind == WINNERS_SUM)
            fetch(job.winners + corner * job.channels + c, job.ahead);
        for (int64_t i = 0; i < rows; i++) {
            vector line = {0};
            for (int64_t j = 0; j < columns; j++) {
                const int64_t at = (corner + i * job.width + j) * job.channels + c;
                if (job.kind == AVERAGE)
                    line += load(job.from + at);
                else
                    line += choose((integers)load(job.winners + at) == (int32_t)pixel,
                                   load(job.from + at), splat(0));
            }
            total += line;
        }
        store_stream(job.to + pixel * job.channels + c, total * share);
    }
}

INLINE void patch_sized(pooling job, int64_t pixel, int64_t corner, int64_t rows, int64_t columns,
                        float share)
{
    if (job.kind == MAXIMUM)
        patch_maximum(job, pixel, corner, rows, columns);
    else
        patch_sum(job, pixel, corner, rows, columns, share);
}

/* The usual sizes get loops of their own. */
INLINE void patch(pooling job, int64_t pixel, span rows, span columns, float share)
{
    const int64_t corner = rows.begin * job.width + columns.begin;
    const int64_t height = span_length(rows), width = span_length(columns);
    if (height == 3 && width == 3)
        patch_sized(job, pixel, corner, 3, 3, share);
    else if (height == 2 && width == 2)
        patch_sized(job, pixel, corner, 2, 2, share);
    else if (height == 1 && width == 1)
        patch_sized(job, pixel, corner, 1, 1, share);
    else if (height == 1 && width == 2)
        patch_sized(job, pixel, corner, 1, 2, share);
    else if (height == 2 && width == 1)
        patch_sized(job, pixel, corner, 2, 1, share);
    else
        patch_sized(job, pixel, corner, height, width, share);
}

INLINE void over_outputs(pooling job, window w)
{
    const int64_t taps = w.rows.kernel * w.columns.kernel;
    for (int64_t row = 0, pixel = 0; row < w.rows.output; row++) {
        const span rows = axis_covered(&w.rows, row);
        for (int64_t column = 0; column < w.columns.output; column++, pixel++) {
            const span columns = axis_covered(&w.columns, column);
            const int64_t area = taps ? taps : span_length(rows) * span_length(columns);
            patch(job, pixel, rows, columns, 1 / (float)area);
        }
    }
}

/* The output positions whose windows cover input position `at`, from those of the one before. */
INLINE span readers_after(const window_axis *along, span readers, int64_t at)
{
    while (readers.end < along->output && axis_source(along, readers.end, 0) <= at)
        readers.end++;
    while (readers.begin < readers.end && axis_source(along, readers.begin, along->kernel) <= at)
        readers.begin++;
    return readers;
}

INLINE void over_inputs(pooling job, window w, float share)
{
    span rows = {0};
    for (int64_t row = 0, pixel = 0; row < w.rows.input; row++) {
        span columns = {0};
        rows = readers_after(&w.rows, rows, row);
        for (int64_t column = 0; column < w.columns.input; column++, pixel++) {
            columns = readers_after(&w.columns, columns, column);
            patch(job, pixel, rows, columns, share);
        }
    }
}

/* It fetches the row after a patch's last. */
INLINE pooling pooling_of(reduction kind, float *to, const float *from, const int32_t *winners,
                          int64_t width, int64_t rows, int64_t channels)
{
    return (pooling){kind, from, width, channels, rows * width * channels, to, (float *)winners};
}

static void max(float *y, int32_t *winners, const float *x, const window *w, int64_t channels)
{
    over_outputs(pooling_of(MAXIMUM, y, x, winners, w->columns.input, w->rows.kernel, channels),
                 *w);
}

static void max_backward(float *dx, const float *dy, const int32_t *winners, const window *w,
                         int64_t channels)
{
    over_inputs(pooling_of(WINNERS_SUM, dx, dy, winners, w->columns.output, 2, channels), *w, 1);
}

static void average(float *y, const float *x, const window *w, int64_t channels)
{
    over_outputs(pooling_of(AVERAGE, y, x, NULL, w->columns.input, w->rows.kernel, channels), *w);
}

/* Bins overlap unless the output divides the input. */
static void bins_backward(float *dx, const float *dy, const window *w, int64_t channels)
{
    const int64_t width = w->columns.input;
    const bool overlap = w->rows.input % w->rows.output || width % w->columns.output;
    if (overlap)
        memset(dx, 0, w->rows.input * width * channels * sizeof *dx);
    for (int64_t row = 0; row < w->rows.output; row++)
        for (int64_t column = 0; column < w->columns.output; column++) {
            span rows = axis_bin(&w->rows, row), columns = axis_bin(&w->columns, column);
            float area = (float)(span_length(rows) * span_length(columns));
            for (int64_t c = 0; c < channels; c += LANES, dy += LANES) {
                vector share = load(dy) / area;
                for (int64_t i = rows.begin; i < rows.end; i++)
                    for (int64_t j = columns.begin; j < columns.end; j++) {
                        float *to = dx + (i * width + j) * channels + c;
                        store(to, overlap ? load(to) + share : share);
                    }
            }
        }
}

static void average_backward(float *dx, const float *dy, const window *w, int64_t channels)
{
    const int64_t taps = w->rows.kernel * w->columns.kernel;
    if (taps)
        over_inputs(pooling_of(AVERAGE, dx, dy, NULL, w->columns.output, w->rows.kernel, channels),
                    *w, 1 / (float)taps);
    else
        bins_backward(dx, dy, w, channels);
}

const pooling_kernels VARIANT(pooling) = {max, max_backward, average, average_backward};
