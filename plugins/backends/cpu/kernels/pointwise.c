/* Activations, products with broadcasting, copies of some channels, and dropout. */
#include "activation.h"
#include "streaming.h"

#include <endian.h>
#include <trainhost/helpers/random.h>

INLINE void activate_as(activation kind, float *y, const float *x, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_stream(y + i, activated(kind, load_stream(x + i)));
    if (i < count)
        store_some(y + i, activated(kind, load_some(x + i, count - i, 0)), count - i);
}

static void activate(activation kind, float *y, const float *x, int64_t count)
{
    WITH_ACTIVATION(kind, known, activate_as(known, y, x, count));
}

INLINE void activate_backward_as(activation kind, float *dx, const float *dy, const float *x,
                                 int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_stream(dx + i, activated_backward(kind, load_stream(dy + i), load_stream(x + i)));
    if (i < count) {
        vector last = load_some(dy + i, count - i, 0);
        last = activated_backward(kind, last, load_some(x + i, count - i, 0));
        store_some(dx + i, last, count - i);
    }
}

static void activate_backward(activation kind, float *dx, const float *dy, const float *x,
                              int64_t count)
{
    WITH_ACTIVATION(kind, known, activate_backward_as(known, dx, dy, x, count));
}

static void multiply(float *y, const float *a, const float *b, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_stream(y + i, load_stream(a + i) * load_stream(b + i));
    for (; i < count; i++)
        y[i] = a[i] * b[i];
}

static void scale(float *y, const float *x, float by, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_stream(y + i, load_stream(x + i) * by);
    for (; i < count; i++)
        y[i] = x[i] * by;
}

static void scale_channels(float *y, const float *x, const float *factors, int64_t pixels,
                           int64_t channels)
{
    for (int64_t pixel = 0; pixel < pixels; pixel++, x += channels, y += channels)
        for (int64_t c = 0; c < channels; c += LANES)
            store_stream(y + c, load_stream(x + c) * load(factors + c));
}

static void copy_channels(float *to, const float *from, const channel_copy *copy, int64_t pixels)
{
    const int64_t count = copy->count, to_stride = copy->to.stride, stride = copy->from.stride;
    const int64_t padding = round_up(copy->to.first + count, LANES) - copy->to.first - count;
    const int64_t ahead = divide_up(AHEAD, count);
    to += copy->to.first;
    from += copy->from.first;
    for (int64_t pixel = 0; pixel < pixels; pixel++, to += to_stride, from += stride) {
        int64_t c = 0;
        for (; c + LANES <= count; c += LANES) {
            fetch(to + c, ahead * to_stride);
            store(to + c, load_ahead(from + c, ahead * stride));
        }
        if (c < count)
            memcpy(to + c, from + c, (count - c) * sizeof *to);
        if (padding)
            memset(to + count, 0, padding * sizeof *to);
    }
}

static void rotate(float *y, const float *x, const float *cosines, const float *sines, float sense,
                   int64_t heads, int64_t half)
{
    for (; heads > 0; heads--, x += 2 * half, y += 2 * half)
        for (int64_t i = 0, left = half; left > 0; i += LANES, left -= LANES) {
            const vector cosine = load_some(cosines + i, left, 0);
            const vector sine = load_some(sines + i, left, 0) * sense;
            const vector first = load_some(x + i, left, 0),
                         second = load_some(x + half + i, left, 0);
            fetch(y + i, AHEAD);
            fetch(y + half + i, AHEAD);
            store_some(y + i, first * cosine - second * sine, left);
            store_some(y + half + i, second * cosine + first * sine, left);
        }
}

enum {
    DRAWS = 256
};

/* A threshold of 2^32 has a factor of 0. */
INLINE float factor_for(const dropout_draws *draws, uint32_t bits)
{
    return bits >= (uint32_t)draws->threshold ? draws->kept : 0;
}

/* Neighbours share one 64-bit number, of which the first has the low half. */
static void draw(float *factors, const dropout_draws *given, int64_t first, int64_t count)
{
    const dropout_draws draws = *given;
    uint64_t both[DRAWS / 2 + 1];
    for (; count > 0; count -= DRAWS, first += DRAWS, factors += DRAWS) {
        const int64_t some = smaller(count, DRAWS), skipped = first % 2;
#pragma omp simd
        for (int64_t i = 0; i < (some + skipped + 1) / 2; i++)
            both[i] = htole64(th_random(draws.key, first / 2 + i));
#pragma omp simd
        for (int64_t i = 0; i < some; i++) {
            uint32_t bits;
            memcpy(&bits, (const char *)both + (skipped + i) * sizeof bits, sizeof bits);
            factors[i] = factor_for(&draws, le32toh(bits));
        }
    }
}

static void drop(float *y, const float *x, const dropout_draws *draws, int64_t first,
                 int64_t pixels, int64_t channels)
{
    float factors[DRAWS];
    for (int64_t pixel = 0; pixel < pixels; pixel++, x += channels, y += channels)
        for (int64_t c = 0; c < channels; c += DRAWS) {
            const int64_t count = smaller(DRAWS, channels - c);
            uint64_t at = first + c * pixels + pixel;
            if (pixels == 1)
                draw(factors, draws, (int64_t)at, count);
            else
                for (int64_t i = 0; i < count; i++, at += pixels)
                    factors[i] = factor_for(draws, th_random(draws->key, at / 2) >> at % 2 * 32);
            multiply(y + c, x + c, factors, count);
        }
}

const pointwise_kernels VARIANT(pointwise) = {
    activate, activate_backward, multiply, scale, scale_channels, copy_channels, rotate, draw,
    drop};
