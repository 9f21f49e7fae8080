/* Layer norm and RMS norm. A few rows go through each phase together, so that one's sums across
 * lanes, square root and division overlap with the others'. */
#include "streaming.h"

enum {
    RUN = 8
};

/* x - origin - shift is x's distance from the mean. The shift is what the first sum has lost. */
typedef struct spread {
    float origin, shift, inverse;
} spread;

INLINE int64_t ahead_of(const layer_rows *given)
{
    return larger(RUN * given->stride, AHEAD);
}

INLINE void spreads_find(spread *of, const layer_rows *given, const float *x, int64_t rows)
{
    const int64_t channels = given->channels;
    const float share = 1 / (float)channels;
    for (int64_t row = 0; row < rows; row++) {
        vector total = {0};
        for (int64_t c = 0; given->is_centred && c < channels; c += LANES) {
            fetch(x + row * given->stride + c, ahead_of(given));
            total += load_some(x + row * given->stride + c, channels - c, 0);
        }
        of[row].origin = total_of(total) * share;
    }
    for (int64_t row = 0; row < rows; row++) {
        const float origin = of[row].origin;
        vector total = {0}, squares = {0};
        for (int64_t c = 0; c < channels; c += LANES) {
            vector distance = load_some(x + row * given->stride + c, channels - c, origin) - origin;
            total += distance;
            squares += distance * distance;
        }
        const float shift = given->is_centred ? total_of(total) * share : 0;
        const float variance = total_of(squares) * share - shift * shift;
        of[row].shift = shift;
        of[row].inverse = 1 / sqrtf((variance < 0 ? 0 : variance) + given->epsilon);
    }
}

/* `left` channels remain from `x` on. */
INLINE vector normalized(const float *x, int64_t left, spread of)
{
    return first_lanes_or((load_some(x, left, 0) - of.origin - of.shift) * of.inverse, left, 0);
}

static void forward(float *y, const layer_rows *rows_given, const float *bias)
{
    const layer_rows given = *rows_given;
    for (int64_t first = 0; first < given.rows; first += RUN) {
        const int64_t rows = smaller(RUN, given.rows - first);
        const float *x = given.x + first * given.stride;
        spread of[RUN];
        spreads_find(of, &given, x, rows);
        for (int64_t row = 0; row < rows; row++, x += given.stride, y += given.stride)
            for (int64_t c = 0; c < given.channels; c += LANES) {
                fetch(y + c, AHEAD);
                vector value = normalized(x + c, given.channels - c, of[row]);
                store_some(y + c,
                           value * load(given.weight + c) + (bias ? load(bias + c) : splat(0)),
                           given.stride - c);
            }
    }
}

INLINE void add_sums(double *sums, const layer_rows *given, const float *x, const float *dy,
                     const spread *of, int64_t rows)
{
    for (int64_t c = 0; c < given->channels; c += LANES) {
        vector weighted = {0}, total = {0};
        for (int64_t row = 0, at = c; row < rows; row++, at += given->stride) {
            fetch(dy + at, ahead_of(given));
            vector gradient = load_some(dy + at, given->channels - c, 0);
            weighted += gradient * normalized(x + at, given->channels - c, of[row]);
            total += gradient;
        }
        *(doubles *)(sums + c) += WIDENED(weighted);
        *(doubles *)(sums + round_up(given->channels, LANES) + c) += WIDENED(total);
    }
}

INLINE void input_gradients(float *dx, const layer_rows *given, const float *x, const float *dy,
                            const spread *of, int64_t rows)
{
    const int64_t channels = given->channels, stride = given->stride;
    float means[RUN], gradient_terms[RUN];
    for (int64_t row = 0; row < rows; row++) {
        vector total = {0}, weighted = {0};
        for (int64_t c = 0, at = row * stride; c < channels; c += LANES, at += LANES) {
            vector gradient = load_some(dy + at, channels - c, 0) * load(given->weight + c);
            total += gradient;
            weighted += gradient * normalized(x + at, channels - c, of[row]);
        }
        means[row] = given->is_centred ? total_of(total) / (float)channels : 0;
        gradient_terms[row] = total_of(weighted) / (float)channels;
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t c = 0, at = row * stride; c < channels; c += LANES, at += LANES) {
            vector gradient = load_some(dy + at, channels - c, 0) * load(given->weight + c);
            fetch(dx + at, AHEAD);
            gradient -=
                means[row] + gradient_terms[row] * normalized(x + at, channels - c, of[row]);
            store_some(dx + at, first_lanes_or(gradient * of[row].inverse, channels - c, 0),
                       stride - c);
        }
}

static void backward(float *dx, double *sums, const layer_rows *rows_given, const float *dy)
{
    const layer_rows given = *rows_given;
    for (int64_t first = 0; first < given.rows; first += RUN) {
        const int64_t rows = smaller(RUN, given.rows - first), at = first * given.stride;
        spread of[RUN];
        spreads_find(of, &given, given.x + at, rows);
        if (sums)
            add_sums(sums, &given, given.x + at, dy + at, of, rows);
        if (dx)
            input_gradients(dx + at, &given, given.x + at, dy + at, of, rows);
    }
}

const layer_norm_kernels VARIANT(layer_norm) = {forward, backward};
