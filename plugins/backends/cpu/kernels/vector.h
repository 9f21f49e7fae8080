/* Vectors of LANES floats. The build defines LANES, and INSTRUCTION_SET as a name. */
#ifndef CPU_VECTOR_H
#define CPU_VECTOR_H

#include "kernels.h"

#include <math.h>
#include <string.h>
#ifdef __AVX512F__
#include <immintrin.h>
#endif

#define JOIN_NOW(a, b) a##_##b
#define JOIN(a, b) JOIN_NOW(a, b)
/* VARIANT(pooling) is pooling_avx2 in that build. */
#define VARIANT(name) JOIN(name, INSTRUCTION_SET)

/* For functions that are specialised by their constant arguments, and loops that must vanish so
 * that their arrays become registers. With a sanitizer's checks, or vectors wider than the
 * instructions, compiling that would take minutes. */
#if defined(__SANITIZE_ADDRESS__) || defined(ROLLED)
#define INLINE static inline
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")
#endif

enum {
    PANEL = 2 * LANES
};

typedef float vector __attribute__((vector_size(4 * LANES)));
typedef int32_t integers __attribute__((vector_size(4 * LANES)));
typedef float vector_in_memory __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

typedef double doubles __attribute__((vector_size(8 * LANES), aligned(8), may_alias));

#define WIDENED(value) __builtin_convertvector(value, doubles)

INLINE vector load(const float *from)
{
    return (vector)(*(const vector_in_memory *)from);
}

INLINE void store(float *to, vector value)
{
    *(vector_in_memory *)to = value;
}

INLINE vector splat(float value)
{
    return value - (vector){0};
}

/* The first `count` lanes from memory, if there are fewer than LANES, and `filler` in the rest. */
INLINE vector load_some(const float *from, int64_t count, float filler)
{
    if (count >= LANES)
        return load(from);
#ifdef __AVX512F__
    return _mm512_mask_loadu_ps(splat(filler), (1 << count) - 1, from);
#else
    vector value = splat(filler);
    memcpy(&value, from, count * sizeof(float));
    return value;
#endif
}

INLINE void store_some(float *to, vector value, int64_t count)
{
    if (count >= LANES) {
        store(to, value);
        return;
    }
#ifdef __AVX512F__
    _mm512_mask_storeu_ps(to, (1 << count) - 1, value);
#else
    vector copy = value; /* so that only this path needs the value in memory */
    memcpy(to, &copy, count * sizeof(float));
#endif
}

/* Asks for a cache line that will be needed soon. It may lie outside any array. */
INLINE void fetch(const float *base, int64_t offset)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    __builtin_prefetch((const void *)((uintptr_t)base + offset * sizeof *base));
}

/* Reads a vector from each of `rows` rows, takes any further ones for 0, and writes LANES rows. */
void VARIANT(transpose)(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                        int64_t rows);

/* `where` is the result of a comparison. */
INLINE vector choose(integers where, vector then, vector otherwise)
{
    return (vector)((where & (integers)then) | (~where & (integers)otherwise));
}

/* `value`, with `filler` from lane `count` on. */
INLINE vector first_lanes_or(vector value, int64_t count, float filler)
{
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return count >= LANES ? value : choose(load(numbers) < (float)count, value, splat(filler));
}

INLINE integers is_nan(vector value)
{
    return value != value; /* NOLINT(misc-redundant-expression) */
}

/* `value`, but 0 where gate <= 0. A NaN in the gate lets it pass. */
INLINE vector gated(vector value, vector gate)
{
    return (vector)(~(gate <= 0) & (integers)value);
}

INLINE vector magnitude(vector value)
{
    return (vector)((integers)value & INT32_MAX);
}

/* e^x - `less` for x <= 0, where `less` is 0 or 1, to about one unit in the last place. Below
 * fp32's normal range e^x counts as 0. */
INLINE vector exponential_less(vector x, float less)
{
    static const float terms[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1};
    /* x = whole * ln 2 + rest. Adding 1.5 * 2^23 rounds, and leaves `whole` in the low bits, here
     * with an exponent's bias. */
    const float rounder = 12582912.0F + 127;
    vector shifted = x * (float)M_LOG2E + rounder, whole = shifted - rounder;
    vector rest = x - whole * 0.693359375F + whole * 2.12194440e-4F;
    vector series = splat(1.0F / 5040); /* (e^rest - 1) / rest */
    UNROLLED
    for (size_t i = 0; i < TH_COUNT(terms); i++)
        series = series * rest + terms[i];
    vector power = (vector)(((integers)shifted & 255) << 23);
    return choose(x < -87.0F, splat(0 - less), series * rest * power + (power - less));
}

INLINE vector exponential(vector x)
{
    return exponential_less(x, 0);
}

INLINE double lanes_sum(vector value)
{
    double sum = 0;
    for (int lane = 0; lane < LANES; lane++)
        sum += value[lane];
    return sum;
}

/* The same in fp32. */
INLINE float total_of(vector value)
{
    typedef float four __attribute__((vector_size(16)));
    four quarters[LANES / 4];
    memcpy(quarters, &value, sizeof value);
    UNROLLED
    for (int i = 1; i < LANES / 4; i++)
        quarters[0] += quarters[i];
    return (quarters[0][0] + quarters[0][2]) + (quarters[0][1] + quarters[0][3]);
}

/* Of lanes that are no NaN. */
INLINE float highest_lane(vector value)
{
    float highest = value[0];
#pragma omp simd reduction(max : highest)
    for (int lane = 0; lane < LANES; lane++)
        highest = value[lane] > highest ? value[lane] : highest;
    return highest;
}

extern const product_kernels VARIANT(product), VARIANT(product_bf16);
extern const dense_kernels VARIANT(dense);
extern const packing_kernels VARIANT(packing);
extern const elementwise_kernels VARIANT(elementwise);
extern const channel_kernels VARIANT(channel);
extern const pointwise_kernels VARIANT(pointwise);
extern const layer_norm_kernels VARIANT(layer_norm);
extern const depthwise_kernels VARIANT(depthwise), VARIANT(narrow_groups);
extern const softmax_kernels VARIANT(softmax);
extern const movement_kernels VARIANT(movement);
extern const pooling_kernels VARIANT(pooling);
extern const attention_kernels VARIANT(attention);
extern const loss_kernels VARIANT(loss);
extern const lstm_kernels VARIANT(lstm);
extern const arithmetic_kernels VARIANT(arithmetic);
extern const form_kernels VARIANT(taps), VARIANT(pixels), VARIANT(patches), VARIANT(winograd_2),
    VARIANT(winograd_4), VARIANT(winograd_strided), VARIANT(winograd_tiny);

#endif
