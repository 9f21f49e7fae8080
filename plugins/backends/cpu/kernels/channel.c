/* Sums over pixels and maps with a coefficient per channel: batch norm, and a bias's gradient.
 *
 * Maps go through memory in order. Sums take a short run of pixels at a time, one vector of
 * channels after the other, so they stay in registers and none in fp32 has more than RUN terms.
 */
#include "activation.h"
#include "streaming.h"

enum {
    RUN = 8
};

/* One operand, of which a loop takes `pixels` at a time. */
typedef struct stream {
    const float *values;
    int64_t stride, ahead;
} stream;

INLINE stream stream_of(strided from, int64_t channels, int64_t pixels)
{
    return (stream){from.values, from.stride,
                    larger(pixels, divide_up(AHEAD, channels)) * from.stride};
}

INLINE vector stream_load(stream from, int64_t pixel, int64_t c)
{
    return load_ahead(from.values + pixel * from.stride + c, from.ahead);
}

INLINE span run_from(int64_t first, int64_t pixels)
{
    return (span){first, smaller(first + RUN, pixels)};
}

static void sum(double *sums, const float *x, int64_t pixels, int64_t channels)
{
    const stream xs = stream_of((strided){x, channels}, channels, RUN);
    for (span run = run_from(0, pixels); run.begin < pixels; run = run_from(run.end, pixels))
        for (int64_t c = 0; c < channels; c += LANES) {
            vector total = {0};
            for (int64_t pixel = run.begin; pixel < run.end; pixel++)
                total += stream_load(xs, pixel, c);
            *(doubles *)(sums + c) += WIDENED(total);
        }
}

static void product_sum(double *sums, const float *a, const float *b, int64_t pixels,
                        int64_t channels)
{
    const stream as = stream_of((strided){a, channels}, channels, RUN);
    const stream bs = stream_of((strided){b, channels}, channels, RUN);
    for (span run = run_from(0, pixels); run.begin < pixels; run = run_from(run.end, pixels))
        for (int64_t c = 0; c < channels; c += LANES) {
            vector total = {0};
            for (int64_t pixel = run.begin; pixel < run.end; pixel++)
                total += stream_load(as, pixel, c) * stream_load(bs, pixel, c);
            *(doubles *)(sums + c) += WIDENED(total);
        }
}

/* A run is summed as distances from its first pixel, so a large mean costs no digits in fp32. That
 * has more to do at its end, so its runs are longer. */
static void moments(double *sums, strided x, int64_t pixels, int64_t channels)
{
    const int64_t length = 2 * RUN;
    const stream xs = stream_of(x, channels, length);
    for (int64_t first = 0; first < pixels; first += length)
        for (int64_t c = 0; c < channels; c += LANES) {
            const int64_t count = smaller(length, pixels - first);
            vector origin = stream_load(xs, first, c), total = {0}, squares = {0};
            for (int64_t pixel = first + 1; pixel < first + count; pixel++) {
                vector distance = stream_load(xs, pixel, c) - origin;
                total += distance;
                squares += distance * distance;
            }
            doubles whole = WIDENED(origin) * (double)count + WIDENED(total);
            *(doubles *)(sums + c) += whole;
            *(doubles *)(sums + channels + c) +=
                WIDENED(squares) + WIDENED(origin) * (whole + WIDENED(total));
        }
}

typedef struct affine {
    vector mean, scale, shift;
} affine;

INLINE affine affine_load(const float *coefficients, int64_t channels, int64_t c)
{
    return (affine){load(coefficients + NORM_MEAN * channels + c),
                    load(coefficients + NORM_SCALE * channels + c),
                    load(coefficients + NORM_SHIFT * channels + c)};
}

/* The backward pass finds the ReLU's gate again, and must get the same bits. */
INLINE vector affine_apply(const affine *map, vector x)
{
    return (x - map->mean) * map->scale + map->shift;
}

INLINE void normalize_as(activation kind, float *y, norm_input given, strided residual)
{
    const stream xs = stream_of(given.x, given.channels, 1);
    const stream addends = stream_of(residual, given.channels, 1);
    for (int64_t pixel = 0; pixel < given.pixels; pixel++)
        for (int64_t c = 0; c < given.channels; c += LANES, y += LANES) {
            affine map = affine_load(given.coefficients, given.channels, c);
            vector value = affine_apply(&map, stream_load(xs, pixel, c));
            if (residual.values)
                value += stream_load(addends, pixel, c);
            store_stream(y, activated(kind, value));
        }
}

static void normalize(float *y, const norm_input *given, strided residual)
{
    WITH_ACTIVATION(given->activation, known, normalize_as(known, y, *given, residual));
}

/* The map before the activation, if there is one. */
INLINE affine gate_load(activation kind, norm_input given, int64_t c)
{
    return kind == ACTIVATION_NONE ? (affine){0}
                                   : affine_load(given.coefficients, given.channels, c);
}

INLINE void gradient_sums_as(activation kind, double *sums, float *passed, norm_gradient given)
{
    const int64_t pixels = given.input.pixels, channels = given.input.channels;
    const stream xs = stream_of(given.input.x, channels, RUN);
    const stream dys = stream_of(given.dy, channels, RUN);
    const int64_t ahead = larger(RUN * channels, AHEAD);
    const bool is_smooth = kind > ACTIVATION_RELU;
    for (span run = run_from(0, pixels); run.begin < pixels; run = run_from(run.end, pixels))
        for (int64_t c = 0; c < channels; c += LANES) {
            const affine gate = gate_load(kind, given.input, c);
            const vector scale = given.factors ? load(given.factors + c) : splat(1);
            const vector offset =
                given.offsets ? load(given.offsets + c) / (float)pixels : splat(0);
            vector mean = load(given.mean + c), total = {0}, weighted = {0};
            for (int64_t pixel = run.begin; pixel < run.end; pixel++) {
                vector x = stream_load(xs, pixel, c), gradient = stream_load(dys, pixel, c);
                gradient = activated_backward(
                    kind, is_smooth ? gradient * scale + offset : gradient, affine_apply(&gate, x));
                total += gradient;
                weighted += gradient * (x - mean);
                if (is_smooth) {
                    fetch(passed + pixel * channels + c, ahead);
                    store(passed + pixel * channels + c, gradient);
                }
            }
            *(doubles *)(sums + c) += WIDENED(total);
            *(doubles *)(sums + channels + c) += WIDENED(weighted);
        }
}

static void gradient_sums(double *sums, float *passed, const norm_gradient *given)
{
    WITH_ACTIVATION(given->input.activation, known, gradient_sums_as(known, sums, passed, *given));
}

INLINE void normalize_backward_as(activation kind, float *dx, norm_gradient given,
                                  const float *gradient_terms, strided addend)
{
    const int64_t channels = given.input.channels;
    const stream xs = stream_of(given.input.x, channels, 1), dys = stream_of(given.dy, channels, 1);
    const stream addends = stream_of(addend, channels, 1);
    for (int64_t pixel = 0; pixel < given.input.pixels; pixel++)
        for (int64_t c = 0; c < channels; c += LANES, dx += LANES) {
            const affine gate = gate_load(kind, given.input, c);
            const affine of_x = {load(given.mean + c),
                                 load(gradient_terms + GRADIENT_OF_X * channels + c),
                                 load(gradient_terms + GRADIENT_OFFSET * channels + c)};
            vector x = stream_load(xs, pixel, c), gradient = stream_load(dys, pixel, c);
            gradient = activated_backward(kind, gradient, affine_apply(&gate, x));
            gradient = gradient * load(gradient_terms + GRADIENT_OF_DY * channels + c) +
                       affine_apply(&of_x, x);
            store_stream(dx, addend.values ? gradient + stream_load(addends, pixel, c) : gradient);
        }
}

static void normalize_backward(float *dx, const norm_gradient *given, const float *gradient_terms,
                               strided addend)
{
    if (given->input.activation == ACTIVATION_RELU)
        normalize_backward_as(ACTIVATION_RELU, dx, *given, gradient_terms, addend);
    else
        normalize_backward_as(ACTIVATION_NONE, dx, *given, gradient_terms, addend);
}

const channel_kernels VARIANT(channel) = {sum,       product_sum,   moments,
                                          normalize, gradient_sums, normalize_backward};
