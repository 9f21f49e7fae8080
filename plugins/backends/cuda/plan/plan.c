#include "operations/operations.h"

#include <inttypes.h>
#include <stdlib.h>

#define MOST_ELEMENTS INT32_MAX /* the kernels count in 32 bits */

static void (*emitter(uint32_t operation))(builder *)
{
    switch (operation) {
    case TH_OP_CONV2D:
    case TH_OP_LINEAR:
        return emit_layer;
    case TH_OP_CONV2D_BACKWARD_DATA:
    case TH_OP_LINEAR_BACKWARD_DATA:
        return emit_layer_backward_data;
    case TH_OP_CONV2D_BACKWARD_WEIGHTS:
    case TH_OP_LINEAR_BACKWARD_WEIGHTS:
        return emit_layer_backward_weights;
    case TH_OP_BATCH_NORM:
        return emit_batch_norm;
    case TH_OP_BATCH_NORM_BACKWARD:
        return emit_batch_norm_backward;
    case TH_OP_LAYER_NORM:
        return emit_layer_norm;
    case TH_OP_LAYER_NORM_BACKWARD:
        return emit_layer_norm_backward;
    case TH_OP_RELU:
    case TH_OP_GELU:
    case TH_OP_SILU:
    case TH_OP_SIGMOID:
        return emit_activation;
    case TH_OP_RELU_BACKWARD:
    case TH_OP_GELU_BACKWARD:
    case TH_OP_SILU_BACKWARD:
    case TH_OP_SIGMOID_BACKWARD:
        return emit_gate;
    case TH_OP_ADD:
        return emit_add;
    case TH_OP_MULTIPLY:
        return emit_multiply;
    case TH_OP_MULTIPLY_BACKWARD:
        return emit_multiply_backward;
    case TH_OP_DROPOUT:
        return emit_dropout;
    case TH_OP_STOCHASTIC_DEPTH:
        return emit_stochastic_depth;
    case TH_OP_MAX_POOL2D:
    case TH_OP_AVG_POOL2D:
    case TH_OP_ADAPTIVE_AVG_POOL2D:
        return emit_pooling;
    case TH_OP_MAX_POOL2D_BACKWARD:
    case TH_OP_AVG_POOL2D_BACKWARD:
    case TH_OP_ADAPTIVE_AVG_POOL2D_BACKWARD:
        return emit_pooling_backward;
    case TH_OP_FLATTEN:
    case TH_OP_FLATTEN_BACKWARD:
    case TH_OP_RESHAPE:
        return emit_reshape;
    case TH_OP_GATHER:
        return emit_gather;
    case TH_OP_SCATTER_ADD:
        return emit_scatter_add;
    case TH_OP_BATCHED_PRODUCT:
        return emit_batched_product;
    case TH_OP_ATTEND:
        return emit_attention;
    case TH_OP_ATTEND_BACKWARD:
        return emit_attention_backward;
    case TH_OP_CONCAT:
        return emit_concat;
    case TH_OP_CONCAT_BACKWARD:
        return emit_concat_backward;
    case TH_OP_LAST_STEP:
        return emit_last_step;
    case TH_OP_LAST_STEP_BACKWARD:
        return emit_last_step_backward;
    case TH_OP_EMBEDDING:
        return emit_embedding;
    case TH_OP_EMBEDDING_BACKWARD:
        return emit_embedding_backward;
    case TH_OP_LSTM:
        return emit_lstm;
    case TH_OP_LSTM_BACKWARD:
        return emit_lstm_backward;
    case TH_OP_CROSS_ENTROPY:
    case TH_OP_CROSS_ENTROPY_BACKWARD:
        return emit_cross_entropy;
    default:
        return NULL;
    }
}

static bool is_never_whole(const th_program *program, int32_t id)
{
    loss_head head;
    for (const th_node *node = program->nodes; node < program->nodes + program->node_count; node++)
        if (loss_head_takes_pieces(program, node, &head) &&
            (id == node->outputs[0] ||
             (head.loss_backward && id == head.loss_backward->outputs[0])))
            return true;
    return false;
}

static th_status check_sizes(const th_program *program, th_error *error)
{
    for (int32_t i = 0; i < program->tensor_count; i++) {
        int64_t count = th_shape_count(&program->tensors[i].shape);
        if (count > MOST_ELEMENTS && !is_never_whole(program, i))
            return th_fail(error, TH_UNSUPPORTED,
                           "a tensor has %" PRId64 " elements, and this backend takes fewer than "
                           "2^31; lower [run] microbatch",
                           count);
    }
    return TH_OK;
}

static void note_operands(const builder *b, const th_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] != TH_NO_TENSOR)
            b->tensors[node->inputs[i]].readers++;
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] != TH_NO_TENSOR)
            b->tensors[node->outputs[i]].is_written =
                b->program->tensors[node->outputs[i]].place != TH_PLACE_STATE;
}

static bool is_done_by_head(const builder *b)
{
    for (int32_t i = 0; i < b->heads.count; i++)
        if (loss_head_has(&b->heads.items[i], b->node))
            return true;
    return false;
}

/* Returns whether the node belongs to one. */
static bool emit_any_head(builder *b)
{
    loss_head found;
    if (!loss_head_takes_pieces(b->program, b->node, &found))
        return is_done_by_head(b);
    loss_head *kept = builder_append(b, &b->heads);
    if (kept) {
        *kept = found;
        emit_loss_head(b, kept);
    }
    return true;
}

static void emit_node(builder *b, node_fate fate)
{
    void (*emit)(builder *) = emitter(b->node->operation);
    if (fate.is_in_regions && !fate.ended)
        return;
    if (fate.ended)
        emit_region(b, fate.ended);
    else if (!emit)
        b->status = th_fail(b->error, TH_UNSUPPORTED, "this backend has no operation %u",
                            b->node->operation);
    else if (!emit_any_head(b))
        emit(b);
    if (b->status == TH_OK)
        builder_settle(b);
    else
        th_error_set(b->error, "%s: %s", b->node->name, b->error->message);
}

static void emit_model(builder *b)
{
    const th_node *nodes = b->program->nodes, *end = nodes + b->program->node_count;
    node_fate *fates = regions_find(b->program);
    if (!fates)
        b->status = th_fail(b->error, TH_NO_MEMORY, "out of memory");
    b->tensors = builder_allocate(b, b->program->tensor_count * sizeof *b->tensors);
    for (const th_node *node = nodes; b->tensors && node < end; node++)
        note_operands(b, node);
    for (b->node = nodes; fates && b->node < end && b->status == TH_OK; b->node++)
        emit_node(b, fates[b->node - nodes]);
    if (b->status == TH_OK)
        builder_finish(b);
    regions_free(b->program, fates);
    free(b->heads.items);
    free(b->tensors);
}

th_status plan_build(plan *made, device *gpu, th_error *error)
{
    TH_TRY(program_check(made->program, error));
    TH_TRY(check_sizes(made->program, error));
    builder b = {.gpu = gpu,
                 .made = made,
                 .program = made->program,
                 .activation_type =
                     gpu->precision == TH_PRECISION_BF16 ? ELEMENT_BF16 : ELEMENT_FP32,
                 .error = error};
    builder_value(&b, (value){0}, ELEMENT_FP32);
    if (made->program->kind == TH_PROGRAM_UPDATE)
        emit_update(&b);
    else
        emit_model(&b);
    TH_TRY(b.status);
    TH_TRY(plan_merge(made, error));
    for (int32_t i = 0; gpu->has_one_stream && i < made->steps.count; i++)
        made->steps.items[i].is_aside = false;
    return plan_join_streams(made, error);
}

void plan_drop_graphs(plan *recorded)
{
    for (int32_t index = 0; index < recorded->steps.count; index++)
        for (int i = 0; i < LANDINGS * 4; i++) {
            cudaGraphExec_t *graph = &recorded->steps.items[index].graphs[i / 4][i / 2 % 2][i % 2];
            if (*graph)
                cudaGraphExecDestroy(*graph);
            *graph = NULL;
        }
}

static void step_free(const step *done)
{
    destroy_event(done->done);
    free(done->arguments);
}

void plan_free(plan *done)
{
    plan_drop_graphs(done);
    for (int32_t i = 0; done->marks && i <= done->steps.count; i++)
        destroy_event(done->marks[i]);
    for (int32_t i = 0; i < done->steps.count; i++)
        step_free(&done->steps.items[i]);
    for (int32_t i = 0; i < done->values.count; i++)
        free(done->values.items[i].contents);
    free(done->marks);
    free(done->steps.items);
    free(done->values.items);
    free(done);
}
