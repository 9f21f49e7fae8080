#include "resample.h"

#include <math.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    FRACTION_BITS = 22, /* of a weight for bytes */
    HALF = 1 << (FRACTION_BITS - 1),
    STRIP = 1024, /* values of a row that are summed at once, in the first-level cache */
    BAND = 4,     /* rows of RGB whose widths are resampled at once */
};

typedef union weight {
    int32_t fixed; /* for bytes */
    float real;    /* for floats */
} weight;

/* The inputs that make one output. */
typedef struct window {
    int32_t first;
    int32_t count;
    const weight *weights; /* [count] */
} window;

/* An image seen as [outer, from, inner], which becomes [outer, to, inner]. */
typedef struct pass {
    int64_t outer, from, to, inner;
    int64_t outer_step, from_step; /* in values of the input, which may be a part of an image */
    const window *windows;         /* [to] */
    interpolation filter;
} pass;

/* In inputs, on each side of an output. */
static int reach(interpolation filter)
{
    return filter == BICUBIC ? 2 : 1;
}

/* A triangle, or Keys' cubic with a = -0.5. */
static double response(interpolation filter, double distance)
{
    const double x = fabs(distance);
    if (x >= reach(filter))
        return 0;
    if (filter == BILINEAR)
        return 1 - x;
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
}

/* The order of the arithmetic is Pillow's, on which the rounding of a weight can depend. */
static window window_compute(const pass *job, int64_t output, bool fixed, weight *weights)
{
    double scale = (double)job->from / (double)job->to;
    double widening = scale > 1 ? scale : 1, narrowing = 1 / widening;
    double support = reach(job->filter) * widening;
    double centre = ((double)output + 0.5) * scale;
    int64_t first = (int64_t)(centre - support + 0.5), end = (int64_t)(centre + support + 0.5);
    first = LARGER(first, 0);
    end = SMALLER(end, job->from);

    double total = 0;
    for (int64_t input = first; input < end; input++)
        total += response(job->filter, ((double)input - centre + 0.5) * narrowing);
    for (int64_t input = first; input < end; input++) {
        double share = response(job->filter, ((double)input - centre + 0.5) * narrowing) / total;
        if (fixed)
            weights[input - first].fixed =
                (int32_t)(copysign(0.5, share) + share * (1 << FRACTION_BITS));
        else
            weights[input - first].real = (float)share;
    }
    return (window){(int32_t)first, (int32_t)(end - first), weights};
}

static const window *windows_compute(th_sample *sample, const pass *job, bool fixed)
{
    int64_t widest = 2 * reach(job->filter) * ((job->from + job->to - 1) / job->to) + 1;
    window *windows = sample->allocate(sample, job->to * sizeof *windows);
    weight *weights = sample->allocate(sample, job->to * widest * sizeof *weights);
    if (!windows || !weights)
        return NULL;
    for (int64_t output = 0; output < job->to; output++)
        windows[output] = window_compute(job, output, fixed, weights + output * widest);
    return windows;
}

INLINED uint8_t round_to_byte(int32_t sum)
{
    int32_t value = (sum + HALF) >> FRACTION_BITS;
    return (uint8_t)(value > UINT8_MAX ? UINT8_MAX : value < 0 ? 0 : value);
}

/* rows: [span.count, length] with `stride` values between rows. out: [length], at most STRIP. */
INLINED void blend_byte_strip(window span, const uint8_t *restrict rows, int64_t stride,
                              int64_t length, uint8_t *restrict out)
{
    if (span.count == 2) { /* nearly every row of an enlargement */
        int32_t upper = span.weights[0].fixed, lower = span.weights[1].fixed;
        for (int64_t at = 0; at < length; at++)
            out[at] = round_to_byte(rows[at] * upper + rows[stride + at] * lower);
        return;
    }
    int32_t sums[STRIP];
    for (int64_t at = 0; at < length; at++)
        sums[at] = rows[at] * span.weights[0].fixed;
    for (int32_t tap = 1; tap < span.count; tap++)
        for (int64_t at = 0; at < length; at++)
            sums[at] += rows[tap * stride + at] * span.weights[tap].fixed;
    for (int64_t at = 0; at < length; at++)
        out[at] = round_to_byte(sums[at]);
}

/* For a long `inner`, over which the loops are vectorised. */
INLINED void blend_byte_rows(pass job, const uint8_t *in, uint8_t *out)
{
    for (int64_t block = 0; block < job.outer; block++, in += job.outer_step)
        for (int64_t output = 0; output < job.to; output++, out += job.inner) {
            window span = job.windows[output];
            for (int64_t at = 0; at < job.inner; at += STRIP)
                blend_byte_strip(span, in + span.first * job.from_step + at, job.from_step,
                                 SMALLER(job.inner - at, STRIP), out + at);
        }
}

/* For an `inner` and a `from_step` of 1 or 3, given again as the constant `channels`. */
INLINED void blend_byte_pixels(pass job, int channels, const uint8_t *restrict in,
                               uint8_t *restrict out)
{
    for (int64_t row = 0; row < job.outer; row++, in += job.outer_step)
        for (int64_t output = 0; output < job.to; output++, out += channels) {
            window span = job.windows[output];
            const uint8_t *pixel = in + span.first * channels;
            int32_t sums[3] = {0};
            for (int32_t tap = 0; tap < span.count; tap++, pixel += channels)
                for (int channel = 0; channel < channels; channel++)
                    sums[channel] += pixel[channel] * span.weights[tap].fixed;
            for (int channel = 0; channel < channels; channel++)
                out[channel] = round_to_byte(sums[channel]);
        }
}

INLINED void blend_floats(pass job, const float *restrict in, float *restrict out)
{
    for (int64_t block = 0; block < job.outer; block++, in += job.outer_step)
        for (int64_t output = 0; output < job.to; output++, out += job.inner) {
            window span = job.windows[output];
            const float *rows = in + span.first * job.from_step;
            for (int64_t at = 0; at < job.inner; at++)
                out[at] = rows[at] * span.weights[0].real;
            for (int32_t tap = 1; tap < span.count; tap++)
                for (int64_t at = 0; at < job.inner; at++)
                    out[at] += rows[tap * job.from_step + at] * span.weights[tap].real;
        }
}

INLINED void blend(pass job, uint32_t type, const void *in, void *out)
{
    if (type == TH_FLOAT32)
        blend_floats(job, in, out);
    else if (job.inner == 1 && job.from_step == 1)
        blend_byte_pixels(job, 1, in, out);
    else if (job.inner == 3 && job.from_step == 3)
        blend_byte_pixels(job, 3, in, out);
    else
        blend_byte_rows(job, in, out);
}

#ifdef __x86_64__
#define AVX2 __attribute__((target("avx2")))

/* Two pixels that lie `step` apart, each with the byte after it, as eight integers. */
AVX2 INLINED __m256i load_two_pixels(const uint8_t *first, int64_t step)
{
    int32_t upper, lower;
    memcpy(&upper, first, sizeof upper);
    memcpy(&lower, first + step, sizeof lower);
    const __m256i spread = _mm256_setr_epi32(-256, -255, -254, -253, -256, -255, -254, -253);
    return _mm256_shuffle_epi8(
        _mm256_blend_epi32(_mm256_set1_epi32(upper), _mm256_set1_epi32(lower), 0xF0), spread);
}

/* One output pixel in each of BAND rows of RGB. It reads and writes one byte after each pixel. */
AVX2 INLINED void blend_band_pixel(window span, const uint8_t *in, int64_t in_step, uint8_t *out,
                                   int64_t out_step)
{
    __m256i upper = _mm256_set1_epi32(HALF), lower = upper;
    in += 3 * span.first;
    for (int32_t tap = 0; tap < span.count; tap++, in += 3) {
        __m256i share = _mm256_set1_epi32(span.weights[tap].fixed);
        upper =
            _mm256_add_epi32(upper, _mm256_mullo_epi32(load_two_pixels(in, 2 * in_step), share));
        lower = _mm256_add_epi32(
            lower, _mm256_mullo_epi32(load_two_pixels(in + in_step, 2 * in_step), share));
    }
    __m256i words = _mm256_packs_epi32(_mm256_srai_epi32(upper, FRACTION_BITS),
                                       _mm256_srai_epi32(lower, FRACTION_BITS));
    int32_t pixels[BAND];
    _mm_storeu_si128((__m128i *)pixels, _mm_packus_epi16(_mm256_castsi256_si128(words),
                                                         _mm256_extracti128_si256(words, 1)));
    for (int row = 0; row < BAND; row++)
        memcpy(out + row * out_step, &pixels[row], sizeof pixels[row]);
}

/* The spare bytes are in bounds because the last row is left to the plain loop. One written at a
 * row's end lands on the next row's first value, which is therefore made again. */
AVX2 static void blend_colour_pixels(pass job, const uint8_t *in, uint8_t *out)
{
    int64_t out_step = 3 * job.to;
    pass first_column = job;
    first_column.outer = 1;
    first_column.to = 1;
    for (; job.outer > BAND; job.outer -= BAND) {
        for (int64_t output = 0; output < job.to; output++)
            blend_band_pixel(job.windows[output], in, job.outer_step, out + 3 * output, out_step);
        for (int row = 0; row < BAND; row++, in += job.outer_step, out += out_step)
            blend_byte_pixels(first_column, 3, in, out);
    }
    blend_byte_pixels(job, 3, in, out);
}

AVX2 static void blend_with_avx2(pass job, uint32_t type, const void *in, void *out)
{
    if (type == TH_UINT8 && job.inner == 3 && job.from_step == 3)
        blend_colour_pixels(job, in, out);
    else
        blend(job, type, in, out);
}
#endif

static void blend_on_this_processor(pass job, uint32_t type, const void *in, void *out)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        blend_with_avx2(job, type, in, out);
        return;
    }
#endif
    blend(job, type, in, out);
}

/* Scales the part along one axis. It is then the whole of the sample's image. */
static th_status resample_axis(th_sample *sample, th_region *part, bool along_width, int64_t length,
                               interpolation filter, th_error *error)
{
    const th_array old = sample->input;
    int64_t width = old.shape.dims[1], channels = old.shape.dims[2];
    const char *corner =
        (const char *)old.data + (part->top * width + part->left) * image_pixel_bytes(&old);
    th_extent from = part->size;
    pass job = {.outer = along_width ? from.height : 1,
                .from = along_width ? from.width : from.height,
                .to = length,
                .inner = along_width ? channels : from.width * channels,
                .outer_step = along_width ? width * channels : 0,
                .from_step = along_width ? channels : width * channels,
                .filter = filter};
    *part = (th_region){
        .size = {along_width ? from.height : length, along_width ? length : from.width}};

    void *out;
    TH_TRY(image_renew(sample, part->size, &out, error));
    job.windows = windows_compute(sample, &job, old.shape.type == TH_UINT8);
    if (!job.windows)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    blend_on_this_processor(job, old.shape.type, corner, out);
    return TH_OK;
}

/* Bytes are rounded between the passes, so their order shows in the result. This is Pillow 13's,
 * unless that would make the image between them too large. */
static bool height_comes_first(th_extent from, th_extent to)
{
    if (from.height * to.width > TH_MAX_PIXELS)
        return true;
    return to.height < from.height && from.height - to.height > 2 * (from.width - to.width);
}

th_status resample(th_sample *sample, th_region part, th_extent size, interpolation filter,
                   th_error *error)
{
    if (part.size.width != size.width && !height_comes_first(part.size, size))
        TH_TRY(resample_axis(sample, &part, true, size.width, filter, error));
    /* A pass that keeps the length copies, and so cuts out a part that needs no scaling. */
    th_extent whole = image_extent(&sample->input);
    if (part.size.height != size.height || part.size.height < whole.height ||
        part.size.width < whole.width)
        TH_TRY(resample_axis(sample, &part, false, size.height, filter, error));
    if (part.size.width != size.width)
        TH_TRY(resample_axis(sample, &part, true, size.width, filter, error));
    return TH_OK;
}
