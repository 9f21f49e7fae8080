/* Depthwise convolutions. A vector holds channels, and a tile is a few neighbours in a row, whose
 * sums stay in registers while each value that they need is loaded once for each row of taps.
 *
 * Column u of a tile of x meets column t of its tile of y through tap u - t * stride.
 */
#include "streaming.h"

enum {
    MOST_TAPS = 7,
    TILE = 7,     /* with a row of taps and one value, that fits sixteen registers */
    MOST_TILE = 8 /* a tile of dx is whole strides */
};

/* A copy of the job that the compiler can keep in registers. */
typedef struct sweep {
    depthwise job;
    window_axis rows, columns;
} sweep;

INLINE bool is_inside(int64_t at, int64_t count)
{
    return (uint64_t)at < (uint64_t)count;
}

/* Bit u says whether position `first + u` is in 0 .. count. */
INLINE uint32_t inside_bits(int64_t first, int64_t count)
{
    const int64_t begin = smaller(larger(-first, 0), 32),
                  end = smaller(larger(count - first, 0), 32);
    return (uint32_t)(((UINT64_C(1) << end) - 1) >> begin << begin);
}

/* The tile's part of a row that comes later. */
INLINE void fetch_tile(const sweep *s, const float *image, int64_t pixel, int count, int64_t c)
{
    UNROLLED
    for (int t = 0; t < count; t++)
        fetch(image, (pixel + t) * s->job.channels + c);
}

/* Row `i` of the taps of the channels from `c` on. */
INLINE float *taps_at(const sweep *s, int width, int64_t c, int64_t i)
{
    return s->job.weights + (c * s->rows.kernel + i * LANES) * width;
}

INLINE void load_taps(vector *taps, const float *from, int width)
{
    UNROLLED
    for (int j = 0; j < width; j++)
        taps[j] = load(from + j * LANES);
}

/* Multiplies the row of x that starts at `x` by the taps and adds that to a tile of y, or by a tile
 * of dy and adds that to the taps. The tile's first tap lies on column `first`. */
INLINE void multiply_row(const sweep *s, int width, int stride, const float *x, int64_t first,
                         vector *taps, vector *tile, bool adds_to_taps)
{
    const uint32_t inside = inside_bits(first, s->columns.input);
    UNROLLED
    for (int u = 0; u < (TILE - 1) * stride + width; u++) {
        if (!(inside >> u & 1))
            continue;
        vector value = load(x + (first + u) * s->job.channels);
        UNROLLED
        for (int t = 0; t < TILE; t++)
            if (is_inside(u - t * stride, width) && adds_to_taps)
                taps[u - t * stride] += value * tile[t];
            else if (is_inside(u - t * stride, width))
                tile[t] += value * taps[u - t * stride];
    }
}

INLINE void forward_tile(const sweep *s, int width, int stride, int64_t row, int64_t column,
                         int64_t c)
{
    const int64_t channels = s->job.channels, first = column * stride - s->columns.padding;
    const span rows = axis_taps(&s->rows, row);
    fetch_tile(s, s->job.y, (row + 1) * s->columns.output + column, TILE, c);
    vector sums[TILE];
    UNROLLED
    for (int t = 0; t < TILE; t++)
        sums[t] = s->job.bias ? load(s->job.bias + c) : splat(0);
    for (int64_t i = rows.begin; i < rows.end; i++) {
        const float *x = s->job.x + axis_source(&s->rows, row, i) * s->columns.input * channels + c;
        vector taps[MOST_TAPS];
        load_taps(taps, taps_at(s, width, c, i), width);
        multiply_row(s, width, stride, x, first, taps, sums, false);
    }
    float *y = s->job.y + (row * s->columns.output + column) * channels + c;
    UNROLLED
    for (int t = 0; t < TILE; t++)
        if (column + t < s->columns.output)
            store(y + t * channels, sums[t]);
}

/* The tile of dx starts under the first tap of y's column `column`. */
INLINE void backward_data_tile(const sweep *s, int width, int stride, int64_t row, int64_t column,
                               int64_t c)
{
    const int tile = stride == 1 ? TILE : MOST_TILE;
    const int64_t channels = s->job.channels, first = column * stride - s->columns.padding;
    const int64_t padded_row = row + s->rows.padding;
    int64_t reader = (uint32_t)padded_row / (uint32_t)s->rows.stride;
    fetch_tile(s, s->job.x, (row + 1) * s->columns.input + first, tile, c);
    vector sums[MOST_TILE] = {0};
    for (int64_t i = padded_row - reader * s->rows.stride; i < s->rows.kernel && reader >= 0;
         i += s->rows.stride, reader--) {
        if (reader >= s->rows.output)
            continue;
        const float *dy = s->job.y + reader * s->columns.output * channels + c;
        vector taps[MOST_TAPS];
        load_taps(taps, taps_at(s, width, c, i), width);
        UNROLLED
        for (int t = (1 - width) / stride; t < tile / stride; t++) {
            if (!is_inside(column + t, s->columns.output))
                continue;
            vector value = load(dy + (column + t) * channels);
            UNROLLED
            for (int u = 0; u < tile; u++)
                if (is_inside(u - t * stride, width))
                    sums[u] += value * taps[u - t * stride];
        }
    }
    float *dx = s->job.x + row * s->columns.input * channels + c;
    UNROLLED
    for (int u = 0; u < tile; u++)
        if (is_inside(first + u, s->columns.input))
            store(dx + (first + u) * channels, sums[u]);
}

INLINE void backward_weights_tile(const sweep *s, int width, int stride, int64_t row,
                                  int64_t column, int64_t c)
{
    const int64_t channels = s->job.channels, first = column * stride - s->columns.padding;
    const span rows = axis_taps(&s->rows, row);
    const float *dy = s->job.y + (row * s->columns.output + column) * channels + c;
    fetch_tile(s, s->job.x, axis_source(&s->rows, row, s->rows.kernel) * s->columns.input + first,
               TILE * stride, c);
    vector gradients[TILE];
    UNROLLED
    for (int t = 0; t < TILE; t++)
        gradients[t] = column + t < s->columns.output ? load(dy + t * channels) : splat(0);
    for (int64_t i = rows.begin; i < rows.end; i++) {
        const float *x = s->job.x + axis_source(&s->rows, row, i) * s->columns.input * channels + c;
        vector sums[MOST_TAPS] = {0};
        multiply_row(s, width, stride, x, first, sums, gradients, true);
        float *taps = taps_at(s, width, c, i);
        UNROLLED
        for (int j = 0; j < width; j++)
            store(taps + j * LANES, load(taps + j * LANES) + sums[j]);
    }
}

INLINE void over_tiles(const sweep *s, pass which, int width, int stride)
{
    const bool over_x = which == PASS_BACKWARD_DATA;
    const int64_t rows = over_x ? s->rows.input : s->rows.output;
    const int64_t tile = over_x && stride > 1 ? MOST_TILE / stride : TILE;
    const span columns = {over_x ? s->columns.padding / stride : 0,
                          over_x ? divide_up(s->columns.input + s->columns.padding, stride)
                                 : s->columns.output};
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = columns.begin; column < columns.end; column += tile)
            for (int64_t c = 0; c < s->job.channels; c += LANES)
                if (which == PASS_FORWARD)
                    forward_tile(s, width, stride, row, column, c);
                else if (which == PASS_BACKWARD_DATA)
                    backward_data_tile(s, width, stride, row, column, c);
                else
                    backward_weights_tile(s, width, stride, row, column, c);
}

INLINE void with_stride(const sweep *s, pass which, int width)
{
    if (s->columns.stride == 1)
        over_tiles(s, which, width, 1);
    else
        over_tiles(s, which, width, 2);
}

INLINE void with_width(const depthwise *job, pass which)
{
    const sweep s = {*job, job->window->rows, job->window->columns};
    if (s.columns.kernel == 3)
        with_stride(&s, which, 3);
    else if (s.columns.kernel == 5)
        with_stride(&s, which, 5);
    else
        with_stride(&s, which, 7);
}

static void forward(const depthwise *job)
{
    with_width(job, PASS_FORWARD);
}

static void backward_data(const depthwise *job)
{
    with_width(job, PASS_BACKWARD_DATA);
}

static void backward_weights(const depthwise *job)
{
    with_width(job, PASS_BACKWARD_WEIGHTS);
}

const depthwise_kernels VARIANT(depthwise) = {forward, backward_data, backward_weights};
