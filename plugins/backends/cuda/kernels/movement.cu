/* Kernels that move values, or drop them. */
#include "common.cuh"

#include <trainhost/helpers/random.h>

#define ROUNDS WIDE /* elements for a thread, mostly THREADS apart */
#define CHUNK (ROUNDS * THREADS)

static __global__ void conversions_kernel(const __grid_constant__ conversions op)
{
    take_turn();
    uint32_t job = 0;
    while (blockIdx.x >= op.sizes[job].end_block)
        job++;
    const view from = op.from[job], to = op.to[job];
    const auto size = op.sizes[job];
    const uint32_t block = blockIdx.x - (job ? op.sizes[job - 1].end_block : 0);
    if (size.rows <= 1 && size.elements % WIDE == 0 && !op.accumulates) {
        const uint32_t at = block * CHUNK + threadIdx.x * WIDE;
        if (at < size.elements)
            store(to, at, load<WIDE>(from, at));
        return;
    }
    const uint32_t first = block * CHUNK + threadIdx.x;
    pack<ROUNDS> values = filled<ROUNDS>(0);
    EACH_LANE (j, ROUNDS) {
        uint32_t at = first + j * THREADS, source = at;
        if (size.rows > 1) {
            uint32_t line = at / size.rows, matrix = line / size.columns;
            source = (matrix * size.rows + at % size.rows) * size.columns + line % size.columns;
        }
        if (at < size.elements)
            values[j] = get(from, source) + (op.accumulates ? get(to, at) : -0.0f);
    }
    EACH_LANE (j, ROUNDS)
        if (first + j * THREADS < size.elements)
            put(to, first + j * THREADS, values[j]);
}

/* What lies in its place already gets no blocks. */
static th_status conversions_launch(const void *arguments, const pass *now, th_error *error)
{
    conversions op = *static_cast<const conversions *>(arguments);
    op.accumulates = op.accumulates && now->run->accumulate;
    uint32_t blocks = 0;
    for (uint32_t job = 0; job < op.count; job++) {
        if (op.from[job].data != op.to[job].data)
            blocks += blocks_for(op.sizes[job].elements, CHUNK);
        op.sizes[job].end_block = blocks;
    }
    return blocks ? launch(conversions_kernel, blocks, THREADS, op, now, error) : TH_OK;
}

METHOD(conversions, conversions, to[MOST_CONVERSIONS - 1], conversions_launch);

static __global__ void widening_kernel(widening op)
{
    take_turn();
    const uint32_t at = thread_number(), sample = at / op.pixels, pixel = at % op.pixels;
    for (uint32_t channel = 0; sample < op.batch && channel < op.channels; channel++) {
        const uint8_t byte = item<uint8_t>(op.bytes, at * op.channels + channel);
        item<float>(op.floats, (sample * op.channels + channel) * op.pixels + pixel) =
            item<float>(op.values, channel * BYTE_VALUES + byte);
    }
}

th_status widening_launch(const widening *op, const pass *now, th_error *error)
{
    return launch_threads(widening_kernel, op->batch * op->pixels, *op, now, error);
}

template <int W> static __global__ void columns_copy_kernel(columns_copy op)
{
    take_turn();
    const uint32_t at = thread_number() * W, row = at / op.width, column = at % op.width;
    if (row >= op.rows)
        return;
    uint32_t source = op.ids.data ? (uint32_t)item<int64_t>(op.ids, row) : row;
    store(op.to, row * op.to_width + op.to_first + column,
          load<W>(op.from, source * op.from_width + op.from_first + column));
}

static th_status columns_copy_launch(const void *arguments, const pass *now, th_error *error)
{
    const columns_copy &op = *static_cast<const columns_copy *>(arguments);
    uint32_t count = op.rows * op.width;
    return (op.width | op.from_width | op.from_first | op.to_width | op.to_first) % WIDE
               ? launch_threads(columns_copy_kernel<1>, count, op, now, error)
               : launch_threads(columns_copy_kernel<WIDE>, count / WIDE, op, now, error);
}

METHOD(columns_copy, columns_copy, ids, columns_copy_launch);

static __global__ void word_sums_kernel(word_sums op)
{
    take_turn();
    const uint32_t first = thread_number() / op.channels, channel = thread_number() % op.channels;
    if (first >= op.rows || !item<word_link>(op.links, first).is_first)
        return;
    float sum = 0;
    for (int32_t row = (int32_t)first; row >= 0; row = item<word_link>(op.links, row).next)
        sum += get(op.dy, row * op.channels + channel);
    put(op.dweight, item<int64_t>(op.ids, first) * op.channels + channel, sum);
}

static th_status word_sums_launch(const void *arguments, const pass *now, th_error *error)
{
    const word_sums &op = *static_cast<const word_sums *>(arguments);
    return launch_threads(word_sums_kernel, op.rows * op.channels, op, now, error);
}

METHOD(word_sums, word_sums, dweight, word_sums_launch);

static __global__ void dropout_kernel(dropout op)
{
    take_turn();
    const uint32_t each = op.pixels * op.channels, chunks = (each + CHUNK - 1) / CHUNK;
    const uint32_t sample = blockIdx.x / chunks, first = blockIdx.x % chunks * CHUNK + threadIdx.x;
    const run_values &run = item<run_values>(op.run, 0);
    const uint64_t key = th_random(th_random(run.random_key, run.first_sample + sample), op.stream);
    EACH_LANE (j, ROUNDS) {
        uint32_t at = first + j * THREADS;
        if (at >= each)
            return;
        uint32_t element = op.by_sample ? 0 : at % op.channels * op.pixels + at / op.channels;
        uint32_t draw = (uint32_t)(th_random(key, element / 2) >> element % 2 * 32);
        at += sample * each;
        put(op.y, at,
            (op.x.data ? get(op.x, at) : 1) * (draw >= op.threshold ? op.kept_factor : 0));
    }
}

static th_status dropout_launch(const void *arguments, const pass *now, th_error *error)
{
    const dropout &op = *static_cast<const dropout *>(arguments);
    return launch(dropout_kernel, op.batch * blocks_for(op.pixels * op.channels, CHUNK), THREADS,
                  op, now, error);
}

METHOD(dropout, dropout, y, dropout_launch);
