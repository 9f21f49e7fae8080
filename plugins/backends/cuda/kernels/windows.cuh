/* Which pixels a window of a pooling or a convolution covers. */
#ifndef CUDA_KERNELS_WINDOWS_CUH
#define CUDA_KERNELS_WINDOWS_CUH

#include "common.cuh"

struct range {
    int32_t begin, end;
};

DEVICE range within(int32_t begin, int32_t end, int32_t count)
{
    return {begin < 0 ? 0 : begin, end > count ? count : end};
}

/* The positions among `to` that position `at` among `from` overlaps. */
DEVICE range overlapped(int32_t at, int32_t from, int32_t to)
{
    return {at * to / from, ((at + 1) * to + from - 1) / from};
}

DEVICE int32_t window_start(const kernel_axis &along, int32_t output)
{
    return output * along.stride - along.padding;
}

DEVICE range inputs_of(const kernel_axis &along, int32_t output)
{
    int32_t start = window_start(along, output);
    return along.kernel ? within(start, start + along.kernel, along.input)
                        : overlapped(output, along.output, along.input);
}

DEVICE range outputs_of(const kernel_axis &along, int32_t input)
{
    int32_t padded = input + along.padding;
    return along.kernel ? within((padded - along.kernel + along.stride) / along.stride,
                                 padded / along.stride + 1, along.output)
                        : overlapped(input, along.input, along.output);
}

struct position {
    uint32_t sample;
    int32_t row, column;
    uint32_t channel;
};

DEVICE position position_of(uint32_t at, uint32_t height, uint32_t width, uint32_t channels)
{
    uint32_t pixel = at / channels, line = pixel / width;
    return {line / height, (int32_t)(line % height), (int32_t)(pixel % width), at % channels};
}

#endif
