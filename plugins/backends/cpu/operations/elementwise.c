/* Activations, sums and products of equal shapes. They work in whichever layout their operands
 * have, and where they can they become part of the step before. */
#include "operations.h"

bool keeps_padding(const builder *b, const th_node *node)
{
    const int64_t channels = builder_extent(b, node->outputs[0]).channels;
    return (node->operation != TH_OP_SIGMOID && node->operation != TH_OP_HARDSIGMOID) ||
           builder_padded(b, channels) == channels;
}

step elementwise_step(builder *b, const th_node *node, void (*run)(const frame *at))
{
    layout common = PLAIN;
    for (uint32_t i = 0; i < node->input_count; i++)
        if (b->tensors[node->inputs[i]].layout == PIXELS && keeps_padding(b, node))
            common = PIXELS;
    const extent size = builder_extent(b, node->outputs[0]);
    step made = {.run = run, .node = node, .samples = size.batch, .is_cheap = true, .extent = size};
    if (common == PLAIN)
        made.samples = builder_rows(b, node->outputs[0]);
    for (uint32_t i = 0; i < node->input_count; i++)
        made.operands[i] = (operand){READ_SLICE, builder_input(b, node->inputs[i], common)};
    made.operands[2] = (operand){WRITE_SLICE, builder_fresh_output(b, node->outputs[0], common)};
    return made;
}

activation activation_of(const th_node *node)
{
    static const struct {
        uint32_t forward, backward;
    } codes[] = {
        [ACTIVATION_RELU] = {TH_OP_RELU, TH_OP_RELU_BACKWARD},
        [ACTIVATION_GELU] = {TH_OP_GELU, TH_OP_GELU_BACKWARD},
        [ACTIVATION_GELU_TANH] = {TH_OP_GELU_TANH, TH_OP_GELU_TANH_BACKWARD},
        [ACTIVATION_SILU] = {TH_OP_SILU, TH_OP_SILU_BACKWARD},
        [ACTIVATION_SIGMOID] = {TH_OP_SIGMOID, TH_OP_SIGMOID_BACKWARD},
        [ACTIVATION_HARDSIGMOID] = {TH_OP_HARDSIGMOID, TH_OP_HARDSIGMOID_BACKWARD},
        [ACTIVATION_HARDSWISH] = {TH_OP_HARDSWISH, TH_OP_HARDSWISH_BACKWARD},
    };
    for (activation kind = ACTIVATION_RELU; node && kind < TH_COUNT(codes); kind++)
        if (node->operation == codes[kind].forward || node->operation == codes[kind].backward)
            return kind;
    return ACTIVATION_NONE;
}

static void run_activation(const frame *at)
{
    at->kernels->pointwise->activate(activation_of(at->step->node), at->operands[2],
                                     at->operands[0], frame_floats(at, 2));
}

void lower_activation(builder *b, const th_node *node)
{
    step *before = builder_fusable_step(b, node->inputs[0]);
    if (before && node->operation == TH_OP_RELU) {
        before->relu = true;
        builder_fuse(b, node->inputs[0], node->outputs[0]);
        return;
    }
    if (batch_norm_take_activation(b, node))
        return;
    step made = elementwise_step(b, node, run_activation);
    builder_emit(b, &made);
}

static void run_activation_backward(const frame *at)
{
    at->kernels->pointwise->activate_backward(activation_of(at->step->node), at->operands[2],
                                              at->operands[0], at->operands[1],
                                              frame_floats(at, 2));
}

void lower_activation_backward(builder *b, const th_node *node)
{
    step made = elementwise_step(b, node, run_activation_backward);
    builder_emit(b, &made);
}

static void run_add(const frame *at)
{
    at->kernels->elementwise->add(at->operands[2], at->operands[0], at->operands[1],
                                  frame_floats(at, 2), at->step->relu);
}

/* Has the step that computes `tensor` do the sum, where it can. */
static bool take_addend(builder *b, const th_node *sum, int32_t tensor, int32_t addend)
{
    const value_id own = b->tensors[tensor].values[PLAIN], other = b->tensors[addend].values[PLAIN];
    const int32_t result = sum->outputs[0];
    if (!own || !other || b->plan->values[other].place == TH_PLACE_STATE ||
        !builder_is_private(b, tensor))
        return false;
    if (builder_is_private(b, addend) && embedding_add_to(b, own, other, result))
        return true;
    if (!multiplication_take_addend(b, own, other))
        return false;
    builder_define(b, result, PLAIN, own);
    return true;
}

void lower_add(builder *b, const th_node *node)
{
    for (int i = 0; i < 2; i++)
        if (batch_norm_take_addend(b, node->inputs[i], node->inputs[1 - i])) {
            builder_fuse(b, node->inputs[i], node->outputs[0]);
            return;
        }
    for (int i = 0; i < 2; i++)
        if (take_addend(b, node, node->inputs[i], node->inputs[1 - i]))
            return;
    step made = elementwise_step(b, node, run_add);
    builder_emit_fusable(b, &made, node->outputs[0]);
}
