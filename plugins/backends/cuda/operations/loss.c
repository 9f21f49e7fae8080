/* Cross-entropy. Its forward and its backward node share a kernel where they follow each other. */
#include "operations/operations.h"

static bool is_pair(const builder *b, const th_node *forward)
{
    const th_node *nodes = b->program->nodes, *backward = forward + 1;
    return backward < nodes + b->program->node_count && forward->operation == TH_OP_CROSS_ENTROPY &&
           backward->operation == TH_OP_CROSS_ENTROPY_BACKWARD &&
           forward->inputs[0] == backward->inputs[0] && forward->inputs[1] == backward->inputs[1] &&
           th_node_attribute(forward, TH_ATTRIBUTE_LABEL_SMOOTHING) ==
               th_node_attribute(backward, TH_ATTRIBUTE_LABEL_SMOOTHING);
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

void emit_cross_entropy(builder *b)
{
    const th_node *node = b->node;
    if (node > b->program->nodes && is_pair(b, node - 1))
        return;
    const extent size = extent_of_rows(tensor_shape(b, node->inputs[0]));
    cross_entropy op = {.targets = read_any(b, node->inputs[1]),
                        .rows = size.batch,
                        .classes = size.channels,
                        .is_soft = has_soft_targets(b->program, node),
                        .smoothing = (float)th_node_attribute(node, TH_ATTRIBUTE_LABEL_SMOOTHING)};
    read_scores(b, node->inputs[0], &op);
    if (node->operation == TH_OP_CROSS_ENTROPY) {
        op.by_row = builder_scratch(b, 2 * size.batch, ELEMENT_FP32);
        op.loss = write_fp32(b, node->outputs[0]);
        op.correct = write_fp32(b, node->outputs[1]);
    }
    const th_node *backward = is_pair(b, node) ? node + 1 : node;
    if (backward->operation == TH_OP_CROSS_ENTROPY_BACKWARD) {
        op.gradient = write_activation(b, backward->outputs[0]);
        op.scale_at = (int32_t)b->program->tensors[backward->inputs[2]].at;
        op.run = builder_run_values(b);
    }
    builder_emit(b, &cross_entropy_method, &op);
}
