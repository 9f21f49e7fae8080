/* The element-wise primitives, for the interpreters of optimizers and of regions. */
#ifndef CUDA_KERNELS_ARITHMETIC_CUH
#define CUDA_KERNELS_ARITHMETIC_CUH

#include "common.cuh"

#define WHERE(operation, expression)                                                               \
    case operation:                                                                                \
        EACH_LANE (j, W)                                                                           \
            a[j] = (expression);                                                                   \
        break

/* A NaN wins. */
DEVICE float maximum(float a, float b)
{
    return a > b || isnan(a) ? a : b;
}

/* Those that an optimizer may use; any other gives `a`. Only a select calls `third`. */
template <int W, class Third>
DEVICE pack<W> arithmetic(uint32_t operation, pack<W> a, const pack<W> &b, Third third)
{
    switch (operation) {
        WHERE(TH_OP_ADD, a[j] + b[j]);
        WHERE(TH_OP_SUBTRACT, a[j] - b[j]);
        WHERE(TH_OP_MULTIPLY, a[j] * b[j]);
        WHERE(TH_OP_DIVIDE, a[j] / b[j]);
        WHERE(TH_OP_MINIMUM, a[j] < b[j] || isnan(a[j]) ? a[j] : b[j]);
        WHERE(TH_OP_MAXIMUM, maximum(a[j], b[j]));
        WHERE(TH_OP_SQRT, sqrtf(a[j]));
        WHERE(TH_OP_ABS, fabsf(a[j]));
        WHERE(TH_OP_GREATER, a[j] > b[j] ? 1.0f : 0.0f);
    case TH_OP_SELECT: {
        const pack<W> c = third();
        EACH_LANE (j, W)
            a[j] = a[j] != 0 ? b[j] : c[j];
        break;
    }
    default:
        break;
    }
    return a;
}

/* sin(pi * half_turns), by Taylor's series within a quarter turn of 0. CUDA's sinf keeps an array
 * in local memory for huge angles, which the whole kernel would pay for. */
DEVICE float sine_of(double half_turns)
{
    const double whole = rint(half_turns);
    const float x = (float)((half_turns - whole) * M_PI), square = x * x;
    float series = 1;
    _Pragma("unroll") for (int n = 13; n > 1; n -= 2) series =
        1 - series * square * (1.0f / (float)(n * (n - 1)));
    return whole == 2 * rint(whole / 2) ? x * series : -x * series;
}

/* All that a model may use. */
template <int W, class Third>
DEVICE pack<W> any_arithmetic(uint32_t operation, pack<W> a, const pack<W> &b, Third third)
{
    switch (operation) {
        WHERE(TH_OP_EQUAL, a[j] == b[j] ? 1.0f : 0.0f);
        WHERE(TH_OP_EXP, expf(a[j]));
        WHERE(TH_OP_LOG, logf(a[j]));
        WHERE(TH_OP_LOG1P, log1pf(a[j]));
        WHERE(TH_OP_TANH, tanhf(a[j]));
        WHERE(TH_OP_ERF, erff(a[j]));
        WHERE(TH_OP_SIN, sine_of(a[j] * M_1_PI));
        WHERE(TH_OP_COS, sine_of(a[j] * M_1_PI + 0.5));
        WHERE(TH_OP_FLOOR, floorf(a[j]));
        WHERE(TH_OP_POWER, powf(a[j], b[j]));
    default:
        return arithmetic(operation, a, b, third);
    }
    return a;
}

#endif
