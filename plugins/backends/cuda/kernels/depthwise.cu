/* Convolutions in which each channel has a square window of its own. A thread keeps a few channels
 * of a tile in registers, which is a run of pixels along one line. */
#include "windows.cuh"

#define QUAD DEPTHWISE_CHANNELS
#define ACROSS 8             /* threads along the channels */
#define BAND (ACROSS * QUAD) /* a block's channels */
#define TILES_AT_ONCE 16     /* in a block */
#define WARP_TILES (WARP / ACROSS)
#define SUM_WARPS 4096 /* enough to fill a large GPU; fixed, so that the order of a sum is too */

/* Pixels in a tile. An image of 224 pixels halves to multiples of it. */
#define TILE 7

/* The pixels from `first` on of the line that starts at element `start`, with zeros beyond it.
 * A Raw is a QUAD as it lies in memory. */
template <class Raw, int COUNT>
DEVICE void fetch_run(pack<QUAD> (&into)[COUNT], const view &image, uint32_t start, int32_t first,
                      int32_t width, uint32_t channels)
{
    Raw held[COUNT] = {};
    EACH_LANE (i, COUNT)
        if ((uint32_t)(first + i) < (uint32_t)width)
            held[i] = item<Raw>(image, start / QUAD + (first + i) * (channels / QUAD));
    EACH_LANE (i, COUNT)
        into[i] = unpacked(held[i]);
}

DEVICE void add_product(pack<QUAD> &sum, const pack<QUAD> &a, const pack<QUAD> &b)
{
    EACH_LANE (j, QUAD)
        sum[j] += a[j] * b[j];
}

/* Backward, a tile of x starts where a window does, so that its taps are known at compile time. */
static constexpr __host__ __device__ int tile_pixels(int stride, bool is_backward)
{
    return is_backward ? (TILE + stride - 1) / stride * stride : TILE;
}

static inline __host__ __device__ uint32_t tiles_in(const kernel_axis &line, bool is_backward)
{
    const int32_t each = tile_pixels(line.stride, is_backward);
    return ((is_backward ? line.input + line.padding % line.stride : line.output) + each - 1) /
           each;
}

/* Computes y from x, or x from y. Tiles are numbered downwards, so that a block's share lines. */
template <class Raw, int K, int S, bool BACKWARD>
static __global__ void __launch_bounds__(ACROSS *TILES_AT_ONCE) image_kernel(depthwise op)
{
    take_turn();
    __shared__ float4 weights[K * K][ACROSS + 1];
    const uint32_t thread = threadIdx.y * ACROSS + threadIdx.x;
    const uint32_t sharers = ACROSS * TILES_AT_ONCE / BAND, band = blockIdx.y * BAND;
    if (band + thread / sharers < op.channels)
        for (uint32_t tap = thread % sharers; tap < K * K; tap += sharers)
            ((float *)weights[tap])[thread / sharers] =
                item<float>(op.weight, (band + thread / sharers) * K * K + tap);
    __syncthreads();

    constexpr int PIXELS = tile_pixels(S, BACKWARD), BEFORE = (K - 1) / S;
    constexpr int SOURCES = BACKWARD ? BEFORE + PIXELS / S : (PIXELS - 1) * S + K;
    const int32_t height = BACKWARD ? op.rows.input : op.rows.output;
    const int32_t width = BACKWARD ? op.columns.input : op.columns.output;
    const int32_t source_height = BACKWARD ? op.rows.output : op.rows.input;
    const int32_t source_width = BACKWARD ? op.columns.output : op.columns.input;
    const uint32_t tiles = tiles_in(op.columns, BACKWARD), channel = band + threadIdx.x * QUAD;
    const uint32_t number = blockIdx.x * TILES_AT_ONCE + threadIdx.y;
    const uint32_t sample = number / height / tiles;
    if (sample >= op.batch || channel >= op.channels)
        return;
    const int32_t row = number % height;
    const int32_t first =
        number / height % tiles * PIXELS - (BACKWARD ? op.columns.padding % S : 0);
    const int32_t first_source =
        BACKWARD ? (first + op.columns.padding) / S - BEFORE : window_start(op.columns, first);
    const range lines = BACKWARD ? outputs_of(op.rows, row) : inputs_of(op.rows, row);

    pack<QUAD> sums[PIXELS] = {};
    for (int32_t line = lines.begin; line < lines.end; line++) {
        const int32_t tap_row =
            BACKWARD ? row - window_start(op.rows, line) : line - window_start(op.rows, row);
        pack<QUAD> sources[SOURCES];
        fetch_run<Raw>(sources, BACKWARD ? op.y : op.x,
                       (sample * source_height + line) * source_width * op.channels + channel,
                       first_source, source_width, op.channels);
        EACH_LANE (tap, K) {
            const pack<QUAD> weight = unpacked(weights[tap_row * K + tap][threadIdx.x]);
            EACH_LANE (i, PIXELS)
                if (!BACKWARD || (i - tap) % S == 0)
                    add_product(sums[i], weight,
                                sources[BACKWARD ? BEFORE + (i - tap) / S : i * S + tap]);
        }
    }
    const uint32_t start = (sample * height + row) * width * op.channels + channel;
    EACH_LANE (i, PIXELS)
        if ((uint32_t)(first + i) < (uint32_t)width)
            store(BACKWARD ? op.x : op.y, start + (first + i) * op.channels, sums[i]);
}

/* A warp sums one row of taps, over every so many tiles of y. */
template <class Raw, int K, int S>
static __global__ void __launch_bounds__(WARP *K) weight_kernel(depthwise op)
{
    take_turn();
    const uint32_t channel = blockIdx.y * BAND + threadIdx.x % ACROSS * QUAD;
    const uint32_t tiles = tiles_in(op.columns, false), tap_row = threadIdx.y;
    const uint32_t count = channel < op.channels ? op.batch * tiles * op.rows.output : 0;
    pack<QUAD> sums[K] = {};
    for (uint32_t number = blockIdx.x * WARP_TILES + threadIdx.x / ACROSS; number < count;
         number += op.parts * WARP_TILES) {
        const uint32_t row = number % op.rows.output, sample = number / op.rows.output / tiles;
        const uint32_t line = window_start(op.rows, row) + tap_row;
        const int32_t first = number / op.rows.output % tiles * TILE;
        if (line >= (uint32_t)op.rows.input)
            continue;
        pack<QUAD> x[(TILE - 1) * S + K], dy[TILE];
        fetch_run<Raw>(x, op.x,
                       (sample * op.rows.input + line) * op.columns.input * op.channels + channel,
                       window_start(op.columns, first), op.columns.input, op.channels);
        fetch_run<Raw>(dy, op.y,
                       (sample * op.rows.output + row) * op.columns.output * op.channels + channel,
                       first, op.columns.output, op.channels);
        EACH_LANE (i, TILE)
            if (first + i < op.columns.output) /* a NaN that no window covers stays out */
                EACH_LANE (tap, K)
                    add_product(sums[tap], dy[i], x[i * S + tap]);
    }
    EACH_LANE (tap, K)
        EACH_LANE (j, QUAD) {
            float sum = sums[tap][j];
            for (int partner = ACROSS; partner < WARP; partner *= 2)
                sum += __shfl_xor_sync(0xFFFFFFFF, sum, partner);
            if (channel < op.channels && (int)threadIdx.x / ACROSS == j)
                item<float>(op.weight,
                            ((blockIdx.x * op.channels + channel + j) * K + tap_row) * K + tap) =
                    sum;
        }
}

static_assert(WARP_TILES == QUAD, "each of the threads that share a sum stores one channel");

uint32_t depthwise_parts(const depthwise *op)
{
    const uint32_t wanted = SUM_WARPS / op->rows.kernel / blocks_for(op->channels, BAND);
    const uint32_t most =
        blocks_for(op->batch * op->rows.output * tiles_in(op->columns, false), 4 * WARP_TILES);
    return (wanted < most ? wanted : most) / 2 * 2 + 2;
}

template <class Raw, int K, int S>
static th_status launch_sized(const depthwise &op, const pass *now, th_error *error)
{
    const uint32_t bands = blocks_for(op.channels, BAND);
    if (op.parts)
        return launch(weight_kernel<Raw, K, S>, dim3(op.parts, bands), dim3(WARP, K), op, now,
                      error);
    const uint32_t tiles = op.batch * (op.is_backward ? op.rows.input : op.rows.output) *
                           tiles_in(op.columns, op.is_backward);
    return launch(op.is_backward ? image_kernel<Raw, K, S, true> : image_kernel<Raw, K, S, false>,
                  dim3(blocks_for(tiles, TILES_AT_ONCE), bands), dim3(ACROSS, TILES_AT_ONCE), op,
                  now, error);
}

#define BY_STRIDE(Raw, K)                                                                          \
    {                                                                                              \
        launch_sized<Raw, K, 1>, launch_sized<Raw, K, 2>                                           \
    }
#define BY_WINDOW(Raw)                                                                             \
    {                                                                                              \
        BY_STRIDE(Raw, 3), BY_STRIDE(Raw, 5), BY_STRIDE(Raw, 7)                                    \
    }

static th_status depthwise_launch(const void *arguments, const pass *now, th_error *error)
{
    static decltype(&launch_sized<float4, 3, 1>)
        const launchers[ELEMENT_TYPES][3][2] = {BY_WINDOW(float4), BY_WINDOW(uint2)};
    const depthwise &op = *static_cast<const depthwise *>(arguments);
    return launchers[op.x.type][op.columns.kernel / 2 - 1][op.columns.stride - 1](op, now, error);
}

METHOD(depthwise, depthwise, y, depthwise_launch);
