#ifndef MODELS_CONVOLUTION_H
#define MODELS_CONVOLUTION_H

#include <trainhost/plugin.h>

/* A convolution that a batch norm follows: no bias, half a kernel of padding, and kaiming_normal_
 * with the fan of `fan_channels`, which are those of its input or of its output. */
static inline th_conv conv_for_norm(int64_t channels, int64_t kernel, int64_t stride,
                                    int64_t fan_channels)
{
    return (th_conv){.channels = channels,
                     .kernel = kernel,
                     .stride = stride,
                     .padding = kernel / 2,
                     .no_bias = 1,
                     .weight = th_init_kaiming(fan_channels * kernel * kernel)};
}

#endif
