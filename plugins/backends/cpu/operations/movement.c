/* Steps that compute nothing: changes of layout or place, and reshaping. */
#include "operations.h"

#include <string.h>

#define CACHED_PIXELS 64

/* A step that is not cut by samples gets the whole tensor at once. */
static int64_t samples_at_hand(const frame *at)
{
    return at->step->samples ? span_length(at->samples) : at->step->extent.batch;
}

/* plain -> pixels */
static void run_to_pixels(const frame *at)
{
    const extent size = at->step->extent;
    const int64_t pixels = size.height * size.width, channels = frame_channels(at);
    const float *from = at->operands[0];
    float *to = at->operands[1];
    static const float zero = 0;
    for (int64_t n = samples_at_hand(at); n > 0; n--) {
        at->kernels->movement->copy(to, channels,
                                    &(rectangle){from, pixels, size.channels, 1, pixels});
        if (channels > size.channels)
            at->kernels->movement->copy(
                to + size.channels, channels,
                &(rectangle){&zero, pixels, channels - size.channels, 0, 0});
        from += size.channels * pixels;
        to += channels * pixels;
    }
}

/* pixels -> plain */
static void run_to_plain(const frame *at)
{
    const extent size = at->step->extent;
    const int64_t pixels = size.height * size.width, channels = frame_channels(at);
    const bool adds = frame_adds_to(at, 1);
    const float *from = at->operands[0];
    float *to = at->operands[1];
    for (int64_t n = samples_at_hand(at); n > 0; n--) {
        for (int64_t first = 0; !adds && first < pixels; first += CACHED_PIXELS)
            at->kernels->movement->copy(to + first, pixels,
                                        &(rectangle){from + first * channels, size.channels,
                                                     smaller(pixels - first, CACHED_PIXELS), 1,
                                                     channels});
        for (int64_t i = 0; adds && i < size.channels * pixels; i++)
            to[i] += from[i % pixels * channels + i / pixels];
        from += channels * pixels;
        to += size.channels * pixels;
    }
}

/* plain -> plain */
static void run_copy(const frame *at)
{
    const extent size = at->step->extent;
    int64_t count = samples_at_hand(at) * size.channels * size.height * size.width;
    if (frame_adds_to(at, 1))
        at->kernels->elementwise->add(at->operands[1], at->operands[1], at->operands[0], count,
                                      false);
    else
        memcpy(at->operands[1], at->operands[0], count * sizeof(float));
}

void emit_move(builder *b, int32_t tensor, layout from, value_id origin, layout to, value_id target)
{
    extent size = builder_extent(b, tensor);
    bool is_batch = builder_shape(b, tensor)->rank >= 2;
    builder_emit(b, &(step){.run = to == PIXELS     ? run_to_pixels
                                   : from == PIXELS ? run_to_plain
                                                    : run_copy,
                            .operands = {{is_batch ? READ_SLICE : READ, origin},
                                         {is_batch ? WRITE_SLICE : WRITE, target}},
                            .samples = is_batch ? size.batch : 0,
                            .extent = size});
}

/* It keeps PyTorch's order, so the plain value serves both tensors. */
void lower_reshape(builder *b, const th_node *node)
{
    builder_define(b, node->outputs[0], PLAIN, builder_input(b, node->inputs[0], PLAIN));
}
