/* Attention, where claims.c has found that cuDNN fuses it. */
#include "attender.h"
#include "operations/operations.h"

static view read_heads(builder *b, int32_t id)
{
    return tensor_read(b, id, PLAIN, ELEMENT_BF16);
}

static void emit_call(builder *b, dnn_call op)
{
    const attention_sizes sizes = attention_sizes_of(b->program, b->node);
    if (sizes.mask != TH_NO_TENSOR || th_node_attribute(b->node, TH_ATTRIBUTE_PROBABILITY) != 0)
        b->status = th_fail(b->error, TH_UNSUPPORTED, "this backend fuses no mask and no dropout");
    if (b->status != TH_OK)
        return;
    b->status = attender_find(b->gpu, &sizes, b->node->operation == TH_OP_ATTEND_BACKWARD,
                              &op.chosen, b->error);
    if (b->status != TH_OK) {
        th_error_set(b->error, "%s; set [backend.cuda] fused_attention = false", b->error->message);
        return;
    }
    op.workspace = builder_scratch(b, dnn_workspace_floats(op.chosen), ELEMENT_FP32);
    builder_emit(b, &attention_method, &op);
}

void emit_attention(builder *b)
{
    const int32_t *in = b->node->inputs, *out = b->node->outputs;
    dnn_call op = {0};
    for (int i = 0; i < 3; i++)
        op.operands[ATTENTION_QUERY + i] = read_heads(b, in[i]);
    op.operands[ATTENTION_Y] = tensor_write(b, out[0], PLAIN, ELEMENT_BF16);
    op.operands[ATTENTION_LOGS] = write_fp32(b, out[1]);
    emit_call(b, op);
}

/* The engine computes all three gradients, whether or not they are wanted. */
void emit_attention_backward(builder *b)
{
    const int32_t *in = b->node->inputs, *out = b->node->outputs;
    dnn_call op = {0};
    op.operands[ATTENTION_DY] = read_heads(b, in[0]);
    for (int i = 0; i < 4; i++)
        op.operands[ATTENTION_QUERY + i] = read_heads(b, in[1 + i]);
    op.operands[ATTENTION_LOGS] = read_fp32(b, in[5]);
    op.operands[ATTENTION_ROW_SUMS] =
        builder_scratch(b, th_shape_count(tensor_shape(b, in[5])), ELEMENT_FP32);
    for (int i = 0; i < 3; i++)
        op.operands[ATTENTION_DQUERY + i] =
            out[i] == TH_NO_TENSOR
                ? builder_scratch(b, th_shape_count(tensor_shape(b, in[1 + i])), ELEMENT_BF16)
                : tensor_write(b, out[i], PLAIN, ELEMENT_BF16);
    emit_call(b, op);
}
