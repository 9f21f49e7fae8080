/* The rotary embedding, token by token. */
#include "operations.h"

/* x, cosines, sines -> y. The extent is x's: [N, T, H, D]. */
static void run_rotation(const frame *at)
{
    const extent size = at->step->extent;
    const int64_t half = size.width / 2;
    for (int64_t n = 0; n < span_length(at->samples); n++) {
        const int64_t row = (at->samples.begin + n) % size.channels * half;
        at->kernels->pointwise->rotate(frame_sample(at, 3, n), frame_sample(at, 0, n),
                                       at->operands[1] + row, at->operands[2] + row,
                                       at->step->node->operation == TH_OP_ROTATE ? 1 : -1,
                                       size.height, half);
    }
}

void lower_rotation(builder *b, const th_node *node)
{
    step made = {.run = run_rotation, .node = node, .extent = builder_extent(b, node->inputs[0])};
    made.samples = made.extent.batch * made.extent.channels;
    for (int i = 0; i < 3; i++)
        made.operands[i] =
            (operand){i ? READ : READ_SLICE, builder_input(b, node->inputs[i], PLAIN)};
    made.operands[3] = (operand){WRITE_SLICE, builder_fresh_output(b, node->outputs[0], PLAIN)};
    builder_emit(b, &made);
}
