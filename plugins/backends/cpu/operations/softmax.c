/* Softmax along the last axis. */
#include "operations.h"

/* x -> y, or dy, y -> dx; the result is third */
static void run_softmax(const frame *at)
{
    const int64_t count = at->step->extent.channels, rows = frame_floats(at, 2) / count;
    if (at->operands[1])
        at->kernels->softmax->backward(at->operands[2], at->operands[0], at->operands[1], rows,
                                       count);
    else
        at->kernels->softmax->forward(at->operands[2], at->operands[0], rows, count);
}

void lower_softmax(builder *b, const th_node *node)
{
    const th_shape *shape = builder_shape(b, node->outputs[0]);
    step made = {.run = run_softmax,
                 .samples = builder_pieces(b, extent_of_rows(shape).batch),
                 .extent = extent_of_rows(shape)};
    for (uint32_t i = 0; i < node->input_count; i++)
        made.operands[i] = (operand){READ_SLICE, builder_input(b, node->inputs[i], PLAIN)};
    made.operands[2] = (operand){WRITE_SLICE, builder_fresh_output(b, node->outputs[0], PLAIN)};
    builder_emit(b, &made);
}
