/* Activation functions and their derivatives, to a few units in the last place. */
#ifndef CPU_ACTIVATION_H
#define CPU_ACTIVATION_H

#include "vector.h"

#ifdef __AVX__
#include <immintrin.h>
#endif

/* A NaN stays one. */
INLINE vector clamped(vector x, float lowest, float highest)
{
#if defined __AVX512F__ && LANES == 16
    return _mm512_max_ps(splat(lowest), _mm512_min_ps(splat(highest), x));
#elif defined __AVX__ && LANES == 8
    return _mm256_max_ps(splat(lowest), _mm256_min_ps(splat(highest), x));
#else
    return choose(x < lowest, splat(lowest), choose(x > highest, splat(highest), x));
#endif
}

/* e^x in fewer operations than `exponential`, for any x, with a relative error of 2e-7. It is 0
 * below fp32's normal range, and infinite from 2^127.5 on. */
INLINE vector quick_exponential(vector x)
{
    static const float terms[] = {0.0418979563F, 0.166676372F, 0.499991506F, 0.999999702F, 1};
    const float rounder = 12582912.0F + 127;
    x = clamped(x, -88, 89);
    vector shifted = x * (float)M_LOG2E + rounder, whole = shifted - rounder;
    vector rest = x - whole * 0.693359375F + whole * 2.12194440e-4F, series = splat(0.00829026476F);
    UNROLLED
    for (size_t i = 0; i < TH_COUNT(terms); i++)
        series = series * rest + terms[i];
    typedef uint32_t bits __attribute__((vector_size(4 * LANES)));
    return series * (vector)((bits)shifted << 23);
}

INLINE vector sigmoid_of(vector x)
{
    return 1 / (1 + quick_exponential(-x));
}

typedef struct normal_point {
    vector below; /* the distribution's share */
    vector bell;  /* exp(-x^2 / 2) */
} normal_point;

/* The tail is the bell times a polynomial in 1 / (1 + 5 |x| / 16), a minimax fit with a relative
 * error of 2.2e-7. */
INLINE normal_point normal_at(vector x)
{
    static const float terms[] = {-0.135160148F, 0.139197141F, -0.00339969131F, 0.104775049F,
                                  0.109873258F,  0.124869302F, 0.124664694F};
    vector t = 1 / (1 + 0.3125F * magnitude(x)), series = splat(0.0351804979F);
    UNROLLED
    for (size_t i = 0; i < TH_COUNT(terms); i++)
        series = series * t + terms[i];
    vector bell = quick_exponential(-0.5F * x * x), tail = series * t * bell;
    return (normal_point){choose(x < 0, tail, 1 - tail), bell};
}

/* The tanh form of GELU is x times the sigmoid of x (LINEAR + CUBIC x^2). */
#define GELU_LINEAR ((float)(2 * M_2_SQRTPI * M_SQRT1_2))
#define GELU_CUBIC (0.044715F * GELU_LINEAR)

INLINE vector hard_sigmoid_of(vector x)
{
    return (clamped(x, -3, 3) + 3) * (1.0F / 6);
}

INLINE vector hard_slope(vector x)
{
    return choose(magnitude(x) >= 3, splat(0), splat(1.0F / 6));
}

INLINE vector activated(activation kind, vector x)
{
    switch (kind) {
    case ACTIVATION_RELU:
        return gated(x, x);
    case ACTIVATION_GELU:
        return x * normal_at(x).below;
    case ACTIVATION_SILU:
        return x / (1 + quick_exponential(-x));
    case ACTIVATION_SIGMOID:
        return sigmoid_of(x);
    case ACTIVATION_GELU_TANH:
        return x / (1 + quick_exponential(-x * (GELU_LINEAR + GELU_CUBIC * x * x)));
    case ACTIVATION_HARDSIGMOID:
        return hard_sigmoid_of(x);
    case ACTIVATION_HARDSWISH:
        return x * hard_sigmoid_of(x);
    default:
        return x;
    }
}

/* dy times the derivative at x. */
INLINE vector activated_backward(activation kind, vector dy, vector x)
{
    if (kind == ACTIVATION_NONE || kind == ACTIVATION_RELU)
        return kind == ACTIVATION_RELU ? gated(dy, x) : dy;
    if (kind == ACTIVATION_GELU) {
        normal_point at = normal_at(x);
        return dy * (at.below + x * at.bell * (float)(M_2_SQRTPI * M_SQRT1_2 / 2));
    }
    if (kind == ACTIVATION_HARDSIGMOID)
        return dy * hard_slope(x);
    if (kind == ACTIVATION_HARDSWISH)
        return dy * (hard_sigmoid_of(x) + x * hard_slope(x));
    if (kind == ACTIVATION_GELU_TANH) {
        const vector gate = sigmoid_of(x * (GELU_LINEAR + GELU_CUBIC * x * x));
        return dy * gate * (1 + x * (1 - gate) * (GELU_LINEAR + 3 * GELU_CUBIC * x * x));
    }
    vector sigmoid = sigmoid_of(x);
    return dy * sigmoid * (kind == ACTIVATION_SILU ? 1 + x * (1 - sigmoid) : 1 - sigmoid);
}

/* Runs the statement with `constant` as `kind`, so that each kind gets a loop of its own. */
#define WITH_ACTIVATION(kind, constant, statement)                                                 \
    switch (kind) {                                                                                \
        ACTIVATION_CASE(ACTIVATION_NONE, constant, statement)                                      \
        ACTIVATION_CASE(ACTIVATION_RELU, constant, statement)                                      \
        ACTIVATION_CASE(ACTIVATION_GELU, constant, statement)                                      \
        ACTIVATION_CASE(ACTIVATION_GELU_TANH, constant, statement)                                 \
        ACTIVATION_CASE(ACTIVATION_HARDSIGMOID, constant, statement)                               \
        ACTIVATION_CASE(ACTIVATION_HARDSWISH, constant, statement)                                 \
        ACTIVATION_CASE(ACTIVATION_SILU, constant, statement)                                      \
        ACTIVATION_CASE(ACTIVATION_SIGMOID, constant, statement)                                   \
    }
#define ACTIVATION_CASE(kind, constant, statement)                                                 \
    case kind: {                                                                                   \
        const activation constant = kind;                                                          \
        statement;                                                                                 \
    } break;

#endif
