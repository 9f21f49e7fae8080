/* A block's way through a formula. It has a strip of channels, along x, and every so many rows. */
#ifndef CUDA_KERNELS_SWEEP_CUH
#define CUDA_KERNELS_SWEEP_CUH

#include "formula.cuh"

#include <initializer_list>

#define SWEEP_KERNEL static __global__ void __launch_bounds__(THREADS, 2)

/* All threads call `prepare`, which fills `kept` while their first rows are on the way. Then `use`
 * gets each element's number, the formula's value there, and `other`'s. */
template <class Style, class Prepare, class Use>
DEVICE void sweep(const formula &of, const view &other, const sharing &size, const strip &kept,
                  Prepare prepare, Use use)
{
    const uint32_t column = threadIdx.x * Style::W;
    const uint32_t channel = blockIdx.y * blockDim.x * Style::W + column;
    const uint32_t first = blockIdx.x / size.splits * size.rows * size.channels + channel;
    const uint32_t stride = size.splits * blockDim.y;
    uint32_t row =
        channel < size.channels ? blockIdx.x % size.splits * blockDim.y + threadIdx.y : size.rows;
    fetched<Style> held[Style::rows_at_once] = {};
    auto fetch_rows = [&] {
        EACH_LANE (i, Style::rows_at_once)
            if (row + i * stride < size.rows)
                fetch_into(held[i], of, other, first + (row + i * stride) * size.channels);
    };
    fetch_rows();
    prepare();
    __syncthreads();
    while (row < size.rows) {
        EACH_LANE (i, Style::rows_at_once) {
            const uint32_t at = first + row * size.channels;
            if (row >= size.rows)
                return;
            use(at, evaluate(of, held[i], kept, column, at), unpacked(held[i].other));
            row += stride;
        }
        fetch_rows();
    }
}

#define TERMS_AT_ONCE 16 /* that a thread fetches before it adds any */

struct sum_pair {
    float first, second;
};

/* The sums over `count` rows of term(row, which, column), for the keeper of each column. `width` is
 * a power of two. All threads share the work, and `scratch` has a float for each. */
template <class Term>
DEVICE sum_pair add_rows(uint32_t count, uint32_t width, float *scratch, Term term)
{
    const uint32_t thread = block_thread(), groups = THREADS / (2 * width);
    const uint32_t which = thread / width % 2, column = thread % width;
    float sum = 0;
    for (uint32_t row = thread / (2 * width); row < count; row += TERMS_AT_ONCE * groups) {
        pack<TERMS_AT_ONCE> terms;
        EACH_LANE (i, TERMS_AT_ONCE)
            terms[i] = row + i * groups < count ? term(row + i * groups, which, column) : 0;
        EACH_LANE (i, TERMS_AT_ONCE)
            sum += terms[i];
    }
    scratch[thread] = sum;
    __syncthreads();
    sum_pair sums = {0, 0};
    for (uint32_t group = 0; thread < width && group < groups; group++) {
        sums.first += scratch[2 * group * width + thread];
        sums.second += scratch[(2 * group + 1) * width + thread];
    }
    return sums;
}

DEVICE size_t part_at(const sharing &size, uint32_t part, uint32_t which, uint32_t channel)
{
    return ((size_t)part * 2 + which) * size.channels + channel;
}

/* Of the block's strip of that sample. */
DEVICE sum_pair add_parts(const view &parts, const sharing &size, uint32_t sample, uint32_t width)
{
    __shared__ float scratch[THREADS];
    return add_rows(
        size.splits, width, scratch, [&](uint32_t split, uint32_t which, uint32_t column) {
            /* A column beyond the channels repeats the last one, so that no load needs a branch. */
            uint32_t channel = blockIdx.y * width + column;
            channel = channel < size.channels ? channel : size.channels - 1;
            return item<float>(parts, part_at(size, sample * size.splits + split, which, channel));
        });
}

/* A variance loses digits as its origin strays from the mean. So that is the median of three rows,
 * at multiples of the golden ratio: a round fraction of the rows would be an image's corner. */
#define PROBES 3

DEVICE uint32_t probe_at(const sharing &size, uint32_t probe, uint32_t channel)
{
    const uint32_t fraction = (probe + 1) * 0x9E3779B9;
    return (uint32_t)((uint64_t)fraction * size.rows >> 32) * size.channels + channel;
}

DEVICE float median(const pack<PROBES> &of)
{
    return fmaxf(fminf(of[0], of[1]), fminf(fmaxf(of[0], of[1]), of[2]));
}

/* Gives the keepers their channels' sums over this block's rows, and leaves the origin in
 * `kept.other_centre`. They call `meanwhile` while the first rows are on the way. */
template <class Style, class Meanwhile>
DEVICE sum_pair sum_rows(const partial_sums &op, strip &kept, Meanwhile meanwhile)
{
    constexpr int W = Style::W;
    const uint32_t width = blockDim.x * W;
    const keeper own = keeper_of(width, op.size.channels);
    auto prepare = [&] {
        if (!own.is_one)
            return;
        fetched<style<narrow, Style::reaches>> probes[PROBES] = {};
        const channel_operands operands = operands_of<Style>(op.u, own.channel);
        float origin = float_or(op.other_centre, own.channel, 0);
        if (op.origin.data)
            EACH_LANE (i, PROBES)
                fetch_into(probes[i], op.u, view{}, probe_at(op.size, i, own.channel));
        meanwhile();
        keep(kept, operands);
        if (op.origin.data) {
            pack<PROBES> u;
            EACH_LANE (i, PROBES)
                u[i] = evaluate(op.u, probes[i], kept, block_thread(),
                                probe_at(op.size, i, own.channel))[0];
            origin = median(u);
        }
        kept.other_centre[block_thread()] = origin;
        if (blockIdx.x == 0)
            put(op.origin, own.channel, origin);
    };
    pack<W> first = filled<W>(0), second = first;
    sweep<Style>(op.u, op.other, op.size, kept, prepare,
                 [&](uint32_t at, const pack<W> &u, const pack<W> &other) {
                     const pack<W> centre = from_strip<W>(kept.other_centre, threadIdx.x * W);
                     store(op.stored, at, u);
                     if (Style::has_matrices && op.other.data)
                         EACH_LANE (j, W) {
                             first[j] += u[j];
                             second[j] += u[j] * (other[j] - centre[j]);
                         }
                     else
                         EACH_LANE (j, W) {
                             first[j] += u[j] - centre[j];
                             second[j] += (u[j] - centre[j]) * (u[j] - centre[j]);
                         }
                 });
    __shared__ float by_thread[THREADS * 2 * W], scratch[THREADS];
    EACH_LANE (j, W) {
        by_thread[2 * threadIdx.y * width + threadIdx.x * W + j] = first[j];
        by_thread[(2 * threadIdx.y + 1) * width + threadIdx.x * W + j] = second[j];
    }
    __syncthreads();
    return add_rows(blockDim.y, width, scratch, [&](uint32_t row, uint32_t which, uint32_t column) {
        return by_thread[(2 * row + which) * width + column];
    });
}

/* ---- On the host */

#define FEW_BLOCKS 128

/* Where a block has all the rows, a narrow strip shares them among more threads. */
static inline dim3 sweep_block(const sharing &size, uint32_t pack_width)
{
    const uint32_t most = pack_width == 1 ? WARP : STRIP / WIDE;
    uint32_t across = 1;
    while (across < most && across * pack_width < size.channels)
        across *= 2;
    while (size.splits == 1 && across > 1 && THREADS / across < size.rows &&
           size.samples * blocks_for(size.channels, across * pack_width) < FEW_BLOCKS)
        across /= 2;
    return dim3(across, THREADS / across);
}

static inline reach reach_of(const formula &of, const view &other = {})
{
    return reach((formula_has_only_relus(&of) ? 0 : REACH_ACTIVATIONS) |
                 (of.addend.data || of.gate.data || other.data ? REACH_MATRICES : 0));
}

template <class Arguments> struct sweep_kernels {
    void (*wide[ELEMENT_TYPES])(Arguments), (*any)(Arguments);
};

#define SWEEP_KERNELS(kernel, reach)                                                               \
    {                                                                                              \
        {kernel<style<wide_fp32, reach>>, kernel<style<wide_bf16, reach>>},                        \
            kernel<style<narrow, REACH_ALL>>                                                       \
    }

#define KERNELS_BY_REACH(kernel)                                                                   \
    {                                                                                              \
        SWEEP_KERNELS(kernel, REACH_X), SWEEP_KERNELS(kernel, REACH_MATRICES),                     \
            SWEEP_KERNELS(kernel, REACH_ACTIVATIONS), SWEEP_KERNELS(kernel, REACH_ALL)             \
    }

/* The first of the matrices that it reads is present. */
template <class Arguments>
static th_status launch_sweep(const sweep_kernels<Arguments> &kernels, const sharing &size,
                              std::initializer_list<view> read, const Arguments &arguments,
                              const pass *now, th_error *error)
{
    const int32_t type = read.begin()->type;
    bool is_wide = size.channels % WIDE == 0;
    for (const view &each : read)
        is_wide = is_wide && (!each.data || each.type == type);
    const uint32_t pack_width = is_wide ? WIDE : 1;
    const dim3 block = sweep_block(size, pack_width);
    const dim3 grid(size.samples * size.splits, blocks_for(size.channels, block.x * pack_width));
    return launch(is_wide ? kernels.wide[type] : kernels.any, grid, block, arguments, now, error);
}

/* The channels of a block that only adds up parts. */
static __host__ __device__ inline uint32_t adding_width(const sharing &size)
{
    return size.splits > 16 ? WIDE : STRIP;
}

template <class Arguments, void (*kernel)(Arguments)>
static th_status launch_on_parts(const void *arguments, const pass *now, th_error *error)
{
    const Arguments &op = *static_cast<const Arguments *>(arguments);
    return launch(kernel,
                  dim3(op.size.samples, blocks_for(op.size.channels, adding_width(op.size))),
                  THREADS, op, now, error);
}

#endif
