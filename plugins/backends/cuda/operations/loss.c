/* Cross-entropy. Its forward and its backward node share a kernel where dy is known in time. */
#include "operations/operations.h"

static bool is_backward_of(const th_node *backward, const th_node *forward)
{
    static const int64_t keys[] = {TH_ATTRIBUTE_LABEL_SMOOTHING, TH_ATTRIBUTE_IGNORE_INDEX};
    bool is_alike = backward->operation == TH_OP_CROSS_ENTROPY_BACKWARD &&
                    forward->inputs[0] == backward->inputs[0] &&
                    forward->inputs[1] == backward->inputs[1];
    for (size_t i = 0; i < TH_COUNT(keys); i++)
        is_alike &= th_node_attribute(forward, keys[i]) == th_node_attribute(backward, keys[i]);
    return is_alike;
}

/* The first backward node from the builder's on that its kernel can stand for, or NULL. */
static const th_node *backward_node(const builder *b)
{
    for (const th_node *later = b->node; later < b->program->nodes + b->program->node_count;
         later++)
        if (is_backward_of(later, b->node) && tensor_is_known(b, later->inputs[2]) &&
            !tensor_is_known(b, later->outputs[0]))
            return later;
    return NULL;
}

/* A language model's scores are large, so adding the last layer's bias is not worth a pass. */
static void read_scores(builder *b, int32_t id, cross_entropy *op)
{
    const formula *pending = &b->tensors[id].pending;
    bool is_biased = pending->shift.value && !pending->scale.value && !pending->addend.value &&
                     !pending->activation && !pending->gate.value;
    op->bias = is_biased ? pending->shift : (view){0};
    op->scores = is_biased ? pending->x : read_any(b, id);
}

cross_entropy cross_entropy_of(builder *b, const th_node *node, const th_node *backward)
{
    const extent size = extent_of_rows(tensor_shape(b, node->inputs[0]));
    cross_entropy op = {.targets = read_any(b, node->inputs[1]),
                        .rows = size.batch,
                        .classes = size.channels,
                        .end_row = size.batch,
                        .stride = size.channels,
                        .is_soft = has_soft_targets(b->program, node),
                        .smoothing = (float)th_node_attribute(node, TH_ATTRIBUTE_LABEL_SMOOTHING),
                        .ignored = (int64_t)th_node_attribute(node, TH_ATTRIBUTE_IGNORE_INDEX)};
    if (node->operation == TH_OP_CROSS_ENTROPY) {
        op.by_row = builder_scratch(b, 2 * size.batch, ELEMENT_FP32);
        op.loss = write_fp32(b, node->outputs[0]);
        op.correct = write_fp32(b, node->outputs[1]);
    }
    if (backward)
        op.dy = read_any(b, backward->inputs[2]);
    return op;
}

void emit_cross_entropy(builder *b)
{
    const th_node *node = b->node, *backward = backward_node(b);
    if (node->operation == TH_OP_CROSS_ENTROPY_BACKWARD && backward != node)
        return; /* the forward node has done its work */
    cross_entropy op = cross_entropy_of(b, node, backward);
    read_scores(b, node->inputs[0], &op);
    if (backward)
        op.gradient = write_activation(b, backward->outputs[0]);
    builder_emit(b, &cross_entropy_method, &op);
}
