/* A formula's value, from operands that a thread has fetched and those that its block shares. */
#ifndef CUDA_KERNELS_FORMULA_CUH
#define CUDA_KERNELS_FORMULA_CUH

#include "common.cuh"

#define NORMAL_PEAK 0.39894228f /* 1 / sqrt(2 pi) */

#define STRIP 64 /* channels, at most */

/* What a kernel is compiled for. The less that is, the more rows a thread can fetch at once. */
enum reach {
    REACH_X,           /* x is the only matrix, and the only activation is a ReLU */
    REACH_MATRICES,    /* any matrices */
    REACH_ACTIVATIONS, /* any activation, and a scale for each sample */
    REACH_ALL = REACH_MATRICES | REACH_ACTIVATIONS,
    REACHES
};

template <class Reader, reach REACH> struct style : Reader {
    static constexpr reach reaches = REACH;
    static constexpr bool has_matrices = (REACH & REACH_MATRICES) != 0;
    static constexpr bool has_activations = (REACH & REACH_ACTIVATIONS) != 0;
    static constexpr int bytes_at_once = !has_matrices ? 128 : has_activations ? 32 : 64;
    static constexpr int rows_at_once =
        Reader::W == 1 ? 2 : bytes_at_once / sizeof(typename Reader::raw);
};

DEVICE float bell(float x)
{
    return expf(-0.5f * x * x);
}

/* Formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8. With erfcf, a GELU takes twice
 * as long as its memory. */
DEVICE float normal_below(float x)
{
    const float t = __fdividef(1, 1 + 0.2316419f * fabsf(x));
    const float series =
        t * (0.319381530f +
             t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
    const float tail = NORMAL_PEAK * bell(x) * series;
    return x < 0 ? tail : 1 - tail;
}

template <int W> DEVICE void activate(pack<W> &y, uint32_t activation)
{
    if (activation == ACTIVATION_RELU)
        EACH_LANE (j, W)
            y[j] = y[j] <= 0 ? 0 : y[j];
    else if (activation == ACTIVATION_GELU)
        EACH_LANE (j, W)
            y[j] *= normal_below(y[j]);
    else if (activation != ACTIVATION_NONE)
        EACH_LANE (j, W)
            y[j] = sigmoid(y[j]) * (activation == ACTIVATION_SILU ? y[j] : 1);
}

template <int W> DEVICE void apply_gate(pack<W> &y, const pack<W> &x, uint32_t activation)
{
    if (activation == ACTIVATION_RELU)
        EACH_LANE (j, W)
            y[j] = x[j] <= 0 ? 0 : y[j];
    else if (activation == ACTIVATION_NONE)
        EACH_LANE (j, W)
            y[j] *= x[j];
    else if (activation == ACTIVATION_GELU)
        EACH_LANE (j, W)
            y[j] *= normal_below(x[j]) + x[j] * (NORMAL_PEAK * bell(x[j]));
    else
        EACH_LANE (j, W) {
            const float small = expf(-fabsf(x[j])), high = __fdividef(1, 1 + small),
                        low = small * high;
            const float rest = x[j] < 0 ? high : low;
            y[j] *=
                (x[j] < 0 ? low : high) * (activation == ACTIVATION_SILU ? 1 + x[j] * rest : rest);
        }
}

/* The operands that a strip's channels have, in shared memory. */
struct __attribute__((aligned(16))) strip {
    float centre[STRIP], scale[STRIP], shift[STRIP], addend_scale[STRIP], other_centre[STRIP];
    float gate_centre[STRIP], gate_scale[STRIP], gate_shift[STRIP];
};

struct channel_operands {
    float centre, scale, shift, addend_scale, gate_centre, gate_scale, gate_shift;
};

DEVICE uint32_t block_thread()
{
    return threadIdx.y * blockDim.x + threadIdx.x;
}

/* The first threads each look after one of the strip's channels. */
struct keeper {
    bool is_one;
    uint32_t channel;
};

DEVICE keeper keeper_of(uint32_t width, uint32_t channels)
{
    uint32_t channel = blockIdx.y * width + block_thread();
    return {block_thread() < width && channel < channels, channel};
}

DEVICE float float_or(const view &in, size_t at, float absent)
{
    return in.data ? item<float>(in, at) : absent;
}

template <class Style> DEVICE channel_operands operands_of(const formula &of, uint32_t channel)
{
    const bool has_gate = Style::reaches == REACH_ALL;
    return {float_or(of.centre, channel, 0),
            Style::has_activations && of.scale_period ? 1 : float_or(of.scale, channel, 1),
            float_or(of.shift, channel, 0),
            float_or(of.addend_scale, channel, 1),
            has_gate ? float_or(of.gate_centre, channel, 0) : 0,
            has_gate ? float_or(of.gate_scale, channel, 1) : 1,
            has_gate ? float_or(of.gate_shift, channel, 0) : 0};
}

DEVICE void keep(strip &kept, const channel_operands &own)
{
    kept.centre[block_thread()] = own.centre;
    kept.scale[block_thread()] = own.scale;
    kept.shift[block_thread()] = own.shift;
    kept.addend_scale[block_thread()] = own.addend_scale;
    kept.gate_centre[block_thread()] = own.gate_centre;
    kept.gate_scale[block_thread()] = own.gate_scale;
    kept.gate_shift[block_thread()] = own.gate_shift;
}

template <int W> DEVICE pack<W> from_strip(const float *values, uint32_t column)
{
    if constexpr (W == 1)
        return {{values[column]}};
    else
        return joined(*(const float4 *)(values + column), *(const float4 *)(values + column + 4));
}

template <class Style> struct fetched {
    typename Style::raw x, addend, gate, other;
};

template <class Style>
DEVICE void fetch_into(fetched<Style> &held, const formula &of, const view &other, uint32_t at)
{
    held.x = Style::fetch(of.x, at);
    if (!Style::has_matrices)
        return;
    if (of.addend.data)
        held.addend = Style::fetch(of.addend, at);
    if (of.gate.data)
        held.gate = Style::fetch(of.gate, at);
    if (other.data)
        held.other = Style::fetch(other, at);
}

template <int W>
DEVICE void stretch(pack<W> &x, const pack<W> &centre, const pack<W> &scale, const pack<W> &shift)
{
    EACH_LANE (j, W)
        x[j] = (x[j] - centre[j]) * scale[j] + shift[j];
}

/* At element `at`, which is in that column of the strip. */
template <class Style, int W = Style::W>
DEVICE pack<W> evaluate(const formula &of, const fetched<Style> &held, const strip &kept,
                        uint32_t column, uint32_t at)
{
    pack<W> y = unpacked(held.x);
    if (of.scale.data || of.shift.data)
        stretch(y, from_strip<W>(kept.centre, column),
                Style::has_activations && of.scale_period
                    ? load<W>(of.scale, at / of.scale_period * of.channels + at % of.channels)
                    : from_strip<W>(kept.scale, column),
                from_strip<W>(kept.shift, column));
    if (Style::has_matrices && of.addend.data) {
        pack<W> addend = unpacked(held.addend), scale = from_strip<W>(kept.addend_scale, column);
        EACH_LANE (j, W)
            y[j] += addend[j] * scale[j];
    }
    if (of.activation)
        activate(y, Style::has_activations ? of.activation : (uint32_t)ACTIVATION_RELU);
    if (Style::has_matrices && of.gate.data) {
        pack<W> gate = unpacked(held.gate);
        if (Style::has_activations && of.gate_shift.data)
            stretch(gate, from_strip<W>(kept.gate_centre, column),
                    from_strip<W>(kept.gate_scale, column), from_strip<W>(kept.gate_shift, column));
        apply_gate(y, gate, Style::has_activations ? of.gradient : (uint32_t)ACTIVATION_RELU);
    }
    return y;
}

#endif
