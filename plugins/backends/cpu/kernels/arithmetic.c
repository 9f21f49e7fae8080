/* The element-wise primitives, for updates and regions. */
#include "vector.h"

#include <math.h>

INLINE vector square_root(vector a)
{
    float roots[LANES];
    store(roots, a);
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++)
        roots[lane] = sqrtf(roots[lane]);
    return load(roots);
}

INLINE vector by_lane(float (*function)(float), vector a)
{
    for (int lane = 0; lane < LANES; lane++)
        a[lane] = function(a[lane]);
    return a;
}

INLINE vector power(vector a, vector b)
{
    for (int lane = 0; lane < LANES; lane++)
        a[lane] = powf(a[lane], b[lane]);
    return a;
}

INLINE vector with_sign_of(vector sign, vector value)
{
    return (vector)((integers)magnitude(value) | ((integers)sign & INT32_MIN));
}

INLINE vector any_exponential(vector a)
{
    const vector small = exponential(-magnitude(a));
    return choose(a > 0, 1 / small, small);
}

INLINE vector hyperbolic_tangent(vector a)
{
    const vector less = exponential_less(-2 * magnitude(a), 1);
    return with_sign_of(a, less / (less + 2));
}

INLINE vector compute(uint32_t operation, vector a, vector b, vector c)
{
    switch (operation) {
    case TH_OP_ADD:
        return a + b;
    case TH_OP_SUBTRACT:
        return a - b;
    case TH_OP_MULTIPLY:
        return a * b;
    case OP_ADD_PRODUCT:
        return a + b * c;
    case OP_SUBTRACT_PRODUCT:
        return a - b * c;
    case TH_OP_DIVIDE:
        return a / b;
    case TH_OP_MINIMUM:
        return choose((a < b) | is_nan(a), a, b);
    case TH_OP_MAXIMUM:
        return choose((a > b) | is_nan(a), a, b);
    case TH_OP_SQRT:
        return square_root(a);
    case TH_OP_ABS:
        return magnitude(a);
    case TH_OP_GREATER:
        return choose(a > b, splat(1), splat(0));
    case TH_OP_SELECT:
        return choose(a != 0, b, c);
    case TH_OP_EQUAL:
        return choose(a == b, splat(1), splat(0));
    case TH_OP_EXP:
        return any_exponential(a);
    case TH_OP_TANH:
        return hyperbolic_tangent(a);
    case TH_OP_POWER:
        return power(a, b);
    case TH_OP_LOG:
        return by_lane(logf, a);
    case TH_OP_LOG1P:
        return by_lane(log1pf, a);
    case TH_OP_ERF:
        return by_lane(erff, a);
    case TH_OP_SIN:
        return by_lane(sinf, a);
    case TH_OP_COS:
        return by_lane(cosf, a);
    case TH_OP_FLOOR:
        return by_lane(floorf, a);
    default:
        return a;
    }
}

/* A single value is read again and again from a vector of copies. */
INLINE void compute_all(uint32_t operation, float *result, const source *sources, int64_t count)
{
    float copies[3][LANES];
    const float *from[3];
    int64_t strides[3];
    UNROLLED
    for (int i = 0; i < 3; i++) {
        store(copies[i], splat(*sources[i].values));
        from[i] = sources[i].is_array ? sources[i].values : copies[i];
        strides[i] = sources[i].is_array ? LANES : 0;
    }
    const float *a = from[0], *b = from[1], *c = from[2];
    UNROLLED
    for (; count >= LANES; count -= LANES, result += LANES) {
        store(result, compute(operation, load(a), load(b), load(c)));
        a += strides[0];
        b += strides[1];
        c += strides[2];
    }
    if (count > 0)
        store_some(result,
                   compute(operation, load_some(a, count, 1), load_some(b, count, 1),
                           load_some(c, count, 1)),
                   count);
}

/* The C library does these lane by lane, so a loop of their own would gain nothing. */
__attribute__((noinline)) static void compute_rare(uint32_t operation, float *result,
                                                   const source *sources, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        vector operands[2];
        for (int j = 0; j < 2; j++)
            operands[j] = sources[j].is_array ? load_some(sources[j].values + i, count - i, 1)
                                              : splat(*sources[j].values);
        store_some(result + i, compute(operation, operands[0], operands[1], operands[1]),
                   count - i);
    }
}

/* Each of these gets a loop of its own. */
#define SPECIALISED(constant)                                                                      \
    case constant:                                                                                 \
        compute_all(constant, result, sources, count);                                             \
        break;

static void apply(uint32_t operation, float *result, const source sources[3], int64_t count)
{
    switch (operation) {
        SPECIALISED(OP_ADD_PRODUCT)
        SPECIALISED(OP_SUBTRACT_PRODUCT)
        SPECIALISED(TH_OP_MULTIPLY)
        SPECIALISED(TH_OP_ADD)
        SPECIALISED(TH_OP_COPY)
        SPECIALISED(TH_OP_SUBTRACT)
        SPECIALISED(TH_OP_DIVIDE)
        SPECIALISED(TH_OP_SQRT)
        SPECIALISED(TH_OP_MINIMUM)
        SPECIALISED(TH_OP_MAXIMUM)
        SPECIALISED(TH_OP_ABS)
        SPECIALISED(TH_OP_GREATER)
        SPECIALISED(TH_OP_SELECT)
        SPECIALISED(TH_OP_EQUAL)
        SPECIALISED(TH_OP_EXP)
        SPECIALISED(TH_OP_TANH)
    default:
        compute_rare(operation, result, sources, count);
    }
}

static double sum(const float *values, int64_t count)
{
    vector total = {0};
    for (int64_t i = 0; i < count; i += LANES)
        total += load_some(values + i, count - i, 0);
    return lanes_sum(total);
}

static float highest(const float *values, int64_t count)
{
    vector most = splat(-INFINITY);
    for (int64_t i = 0; i < count; i += LANES)
        most = compute(TH_OP_MAXIMUM, most, load_some(values + i, count - i, -INFINITY), most);
    float result = most[0];
    for (int lane = 1; lane < LANES; lane++)
        result = result > most[lane] || isnan(result) ? result : most[lane];
    return result;
}

const arithmetic_kernels VARIANT(arithmetic) = {apply, sum, highest};
