/* Convolutions whose groups are 2, 4, 8 or 16 channels on both sides, and fit a vector. Sum j of a
 * pixel takes each lane l of the source to lane l ^ j of the target, so no product is wasted, and
 * the lanes are moved only once, after all the taps. */
#include "vector.h"

INLINE vector swapped(vector value, int j)
{
#ifdef __clang__
    vector result;
    for (int lane = 0; lane < LANES; lane++)
        result[lane] = value[lane ^ j];
    return result;
#else
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    integers order;
    memcpy(&order, lanes, sizeof order);
    return __builtin_shuffle(value, order ^ j);
#endif
}

/* Along one axis: the taps that reach a target, and the sources under them. */
typedef struct reach {
    int64_t tap, source, count;
} reach;

INLINE int64_t quotient(int64_t count, int64_t stride)
{
    return stride <= 2 ? count >> (stride - 1) : count / stride;
}

INLINE reach reach_of(const window_axis *along, int64_t at, bool is_forward)
{
    if (is_forward) {
        const span taps = axis_taps(along, at);
        return (reach){taps.begin, axis_source(along, at, taps.begin), span_length(taps)};
    }
    const int64_t last = smaller(quotient(at + along->padding, along->stride), along->output - 1);
    const int64_t tap = at + along->padding - last * along->stride;
    const int64_t count =
        tap < along->kernel ? quotient(along->kernel - 1 - tap, along->stride) + 1 : 0;
    return (reach){tap, last, smaller(count, last + 1)};
}

INLINE void convolve(const depthwise *job, int group, bool is_forward)
{
    const window_axis rows = job->window->rows, columns = job->window->columns;
    const int64_t channels = job->channels, tap_floats = (int64_t)group * LANES;
    const int64_t height = is_forward ? rows.output : rows.input;
    const int64_t width = is_forward ? columns.output : columns.input;
    const int64_t source_row = (is_forward ? columns.input : columns.output) * channels;
    const int64_t way = is_forward ? 1 : -1;
    const int64_t row_step = (is_forward ? 1 : rows.stride) * columns.kernel * tap_floats;
    const int64_t column_step = (is_forward ? 1 : columns.stride) * tap_floats;
    const float *sources = is_forward ? job->x : job->y, *bias = job->bias;
    float *targets = is_forward ? job->y : job->x;
    for (int64_t row = 0; row < height; row++) {
        const reach down = reach_of(&rows, row, is_forward);
        for (int64_t c = 0; c < channels; c += LANES)
            for (int64_t column = 0; column < width; column++) {
                const reach across = reach_of(&columns, column, is_forward);
                int64_t from = down.source * source_row + across.source * channels + c;
                int64_t by = c * rows.kernel * columns.kernel * group +
                             (down.tap * columns.kernel + across.tap) * tap_floats;
                const int64_t to = (row * width + column) * channels + c;
                fetch(sources, from + (is_forward ? rows.kernel : 1) * source_row);
                fetch(targets, to + width * channels);
                vector sums[LANES] = {0};
                for (int64_t i = 0; i < down.count; i++, from += way * source_row, by += row_step)
                    for (int64_t k = 0; k < across.count; k++) {
                        const vector value = load(sources + from + way * k * channels);
                        UNROLLED
                        for (int j = 0; j < group; j++)
                            sums[j] +=
                                value * load(job->weights + by + k * column_step + j * LANES);
                    }
                UNROLLED
                for (int j = 1; j < group; j++)
                    sums[j % 2] = j > 1 ? sums[j % 2] + swapped(sums[j], j) : swapped(sums[j], j);
                sums[0] += sums[1];
                store(targets + to, bias ? sums[0] + load(bias + c) : sums[0]);
            }
    }
}

enum {
    BAND_PIXELS = 112 /* of y, which stay in the first cache while the taps take turns */
};

INLINE void add_tap(const depthwise *job, int group, float *tap, span rows, int64_t i, int64_t k,
                    int64_t c)
{
    const window *w = job->window;
    const int64_t channels = job->channels, x_step = w->columns.stride * channels;
    const span columns = axis_reached(&w->columns, k);
    vector sums[LANES] = {0};
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int64_t line = axis_source(&w->rows, row, i);
        if (line < 0 || line >= w->rows.input)
            continue;
        int64_t from = line * w->columns.input + axis_source(&w->columns, columns.begin, k);
        int64_t to = (row * w->columns.output + columns.begin) * channels + c;
        from = from * channels + c;
        for (int64_t left = span_length(columns); left > 0;
             left--, from += x_step, to += channels) {
            const vector value = load(job->x + from), gradient = load(job->y + to);
            UNROLLED
            for (int j = 0; j < group; j++)
                sums[j] += value * swapped(gradient, j);
        }
    }
    UNROLLED
    for (int j = 0; j < group; j++)
        store(tap + j * LANES, load(tap + j * LANES) + sums[j]);
}

INLINE void add_weights(const depthwise *job, int group)
{
    const window *w = job->window;
    const int64_t band = divide_up(BAND_PIXELS, w->columns.output);
    for (int64_t at = 0; at * band < w->rows.output; at++) {
        float *tap = job->weights;
        for (int64_t c = 0; c < job->channels; c += LANES)
            for (int64_t i = 0; i < w->rows.kernel; i++)
                for (int64_t k = 0; k < w->columns.kernel; k++, tap += group * LANES)
                    add_tap(job, group, tap, span_piece(w->rows.output, at, band), i, k, c);
    }
}

INLINE void with_group(const depthwise *job, pass which)
{
    UNROLLED
    for (int shift = 1; 1 << shift <= LANES; shift++) {
        if (job->window->input_channels != job->window->groups << shift)
            continue;
        if (which == PASS_BACKWARD_WEIGHTS)
            add_weights(job, 1 << shift);
        else
            convolve(job, 1 << shift, which == PASS_FORWARD);
    }
}

static void forward(const depthwise *job)
{
    with_group(job, PASS_FORWARD);
}

static void backward_data(const depthwise *job)
{
    with_group(job, PASS_BACKWARD_DATA);
}

static void backward_weights(const depthwise *job)
{
    with_group(job, PASS_BACKWARD_WEIGHTS);
}

const depthwise_kernels VARIANT(narrow_groups) = {forward, backward_data, backward_weights};
