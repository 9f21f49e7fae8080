/* Chooses how each node is computed, and has the files of operations/ emit its steps. */
#include "../operations/operations.h"
#include "ir/table.h"

#include <stdlib.h>

static const struct {
    uint32_t operation;
    void (*lower)(builder *b, const th_node *node);
} lowerings[] = {
    {TH_OP_CONV2D, lower_convolution},
    {TH_OP_CONV2D_BACKWARD_DATA, lower_convolution_backward_data},
    {TH_OP_CONV2D_BACKWARD_WEIGHTS, lower_convolution_backward_weights},
    {TH_OP_LINEAR, lower_linear},
    {TH_OP_LINEAR_BACKWARD_DATA, lower_linear_backward_data},
    {TH_OP_LINEAR_BACKWARD_WEIGHTS, lower_linear_backward_weights},
    {TH_OP_BATCH_NORM, lower_batch_norm},
    {TH_OP_BATCH_NORM_BACKWARD, lower_batch_norm_backward},
    {TH_OP_LAYER_NORM, lower_layer_norm},
    {TH_OP_LAYER_NORM_BACKWARD, lower_layer_norm_backward},
    {TH_OP_RELU, lower_activation},
    {TH_OP_RELU_BACKWARD, lower_activation_backward},
    {TH_OP_GELU, lower_activation},
    {TH_OP_GELU_BACKWARD, lower_activation_backward},
    {TH_OP_SILU, lower_activation},
    {TH_OP_SILU_BACKWARD, lower_activation_backward},
    {TH_OP_SIGMOID, lower_activation},
    {TH_OP_SIGMOID_BACKWARD, lower_activation_backward},
    {TH_OP_GELU_TANH, lower_activation},
    {TH_OP_GELU_TANH_BACKWARD, lower_activation_backward},
    {TH_OP_HARDSIGMOID, lower_activation},
    {TH_OP_HARDSIGMOID_BACKWARD, lower_activation_backward},
    {TH_OP_HARDSWISH, lower_activation},
    {TH_OP_HARDSWISH_BACKWARD, lower_activation_backward},
    {TH_OP_RMS_NORM, lower_layer_norm},
    {TH_OP_RMS_NORM_BACKWARD, lower_layer_norm_backward},
    {TH_OP_SOFTMAX, lower_softmax},
    {TH_OP_SOFTMAX_BACKWARD, lower_softmax},
    {TH_OP_ROTATE, lower_rotation},
    {TH_OP_ROTATE_BACKWARD, lower_rotation},
    {TH_OP_ATTEND, lower_attention},
    {TH_OP_ATTEND_BACKWARD, lower_attention_backward},
    {TH_OP_MULTIPLY, lower_multiply},
    {TH_OP_MULTIPLY_BACKWARD, lower_multiply_backward},
    {TH_OP_STOCHASTIC_DEPTH, lower_stochastic_depth},
    {TH_OP_CONCAT, lower_concat},
    {TH_OP_CONCAT_BACKWARD, lower_concat_backward},
    {TH_OP_AVG_POOL2D, lower_average_pool},
    {TH_OP_AVG_POOL2D_BACKWARD, lower_average_pool},
    {TH_OP_MAX_POOL2D, lower_max_pool},
    {TH_OP_MAX_POOL2D_BACKWARD, lower_max_pool_backward},
    {TH_OP_ADAPTIVE_AVG_POOL2D, lower_average_pool},
    {TH_OP_ADAPTIVE_AVG_POOL2D_BACKWARD, lower_average_pool},
    {TH_OP_FLATTEN, lower_reshape},
    {TH_OP_FLATTEN_BACKWARD, lower_reshape},
    {TH_OP_RESHAPE, lower_reshape},
    {TH_OP_GATHER, lower_gather},
    {TH_OP_SCATTER_ADD, lower_scatter_add},
    {TH_OP_BATCHED_PRODUCT, lower_batched_product},
    {TH_OP_ADD, lower_add},
    {TH_OP_DROPOUT, lower_dropout},
    {TH_OP_EMBEDDING, lower_embedding},
    {TH_OP_EMBEDDING_BACKWARD, lower_embedding_backward},
    {TH_OP_LAST_STEP, lower_last_step},
    {TH_OP_LAST_STEP_BACKWARD, lower_last_step_backward},
    {TH_OP_LSTM, lower_lstm},
    {TH_OP_LSTM_BACKWARD, lower_lstm_backward},
    {TH_OP_CROSS_ENTROPY, lower_cross_entropy},
    {TH_OP_CROSS_ENTROPY_BACKWARD, lower_cross_entropy_backward},
};

static void lower_by_kernel(builder *b, const th_node *node)
{
    size_t row = 0;
    while (row < TH_COUNT(lowerings) && lowerings[row].operation != node->operation)
        row++;
    if (row < TH_COUNT(lowerings))
        lowerings[row].lower(b, node);
    else
        b->status = th_fail(b->error, TH_UNSUPPORTED, "%s: the cpu backend has no operation %u",
                            node->name, node->operation);
}

/* Whether a primitive that only moves elements gives the tensor, which is then no image. */
static bool is_rearranged(const th_program *program, int32_t tensor)
{
    const th_node *writer = program->nodes + program->node_count;
    while (writer > program->nodes && (--writer)->outputs[0] != tensor)
        continue;
    return program->node_count && writer->outputs[0] == tensor &&
           (writer->operation == TH_OP_SLICE || writer->operation == TH_OP_PERMUTE ||
            writer->operation == TH_OP_RESHAPE);
}

bool plan_claims(const th_program *program, const th_node *node, uint32_t precision)
{
    const uint32_t rank = node_input_shape(program, node, 0)->rank;
    if (node->operation == TH_OP_ATTEND)
        return attention_may_be_claimed(program, node);
    if (node->operation == TH_OP_SOFTMAX)
        return rank >= 2 && node_integer(node, TH_ATTRIBUTE_AXIS) == rank - 1;
    if (node->operation == TH_OP_CONCAT && is_rearranged(program, node->inputs[0]) &&
        is_rearranged(program, node->inputs[1]))
        return false;
    if (node->operation == TH_OP_ROTATE || node->operation == TH_OP_RMS_NORM ||
        activation_of(node) != ACTIVATION_NONE)
        return rank >= 2 && rank <= 4;
    return claims_layers(program, node, precision);
}

/* A norm or a product whose operands the backward pass needs anyway costs less to repeat than to
 * store for a weight's gradient. */
static void repeat_input(builder *b, const th_node *gradient)
{
    const th_tensor *tensors = b->plan->program->tensors;
    const int32_t x = gradient->inputs[1];
    const th_node *writer = b->tensors[x].node;
    if (!writer || b->tensors[x].is_repeated || tensors[x].place != TH_PLACE_TEMPORARY ||
        tensors[x].shape.rank != 3)
        return;
    const bool is_norm =
        writer->operation == TH_OP_LAYER_NORM || writer->operation == TH_OP_RMS_NORM;
    if (!is_norm && writer->operation != TH_OP_MULTIPLY)
        return;
    for (uint32_t i = 0; i < writer->input_count; i++) {
        const th_tensor *input = &tensors[writer->inputs[i]];
        const tensor_record *record = &b->tensors[writer->inputs[i]];
        const value_id held = record->values[PLAIN];
        if (is_norm && i > 0 ? input->place != TH_PLACE_STATE || record->node
                             : !held || b->plan->values[held].place != TH_PLACE_TEMPORARY ||
                                   record->last_reader < gradient ||
                                   !shape_equal(&input->shape, &tensors[x].shape))
            return;
    }
    b->tensors[x].is_repeated = true;
    b->node = writer;
    lower_by_kernel(b, writer);
}

static void lower_node(builder *b, const th_node *node, node_fate fate, loss_head *head)
{
    if (node->operation == TH_OP_LINEAR_BACKWARD_WEIGHTS && !loss_head_has(head, node))
        repeat_input(b, node);
    b->node = node;
    loss_head found;
    if (!head->layer && loss_head_find(b->plan->program, node, &found))
        *head = found;
    if (head->layer && node == head->layer)
        lower_loss_head(b, head);
    else if (fate.ended)
        lower_region(b, fate.ended);
    else if (fate.is_in_regions)
        return;
    else if (!loss_head_has(head, node))
        lower_by_kernel(b, node);
    b->node = node;
    for (uint32_t i = 0; i < node->output_count && b->status == TH_OK; i++)
        if (node->outputs[i] != TH_NO_TENSOR) {
            b->tensors[node->outputs[i]].node = node;
            builder_store(b, node->outputs[i]);
        }
}

/* Whether the tensor comes straight from a step that could add another to it. */
static bool may_take_addend(const builder *b, int32_t tensor)
{
    const th_node *writer = b->tensors[tensor].node;
    while (writer && is_reshape(writer->operation))
        writer = b->tensors[writer->inputs[0]].node;
    if (!writer || !builder_is_private(b, tensor))
        return false;
    const uint32_t code = writer->operation;
    return code == TH_OP_LINEAR || code == TH_OP_LINEAR_BACKWARD_DATA ||
           code == TH_OP_EMBEDDING_BACKWARD ||
           (code == TH_OP_BATCHED_PRODUCT &&
            batched_product_of(b->plan->program, writer).count == 1);
}

/* Counts the readers, and keeps from the regions the sums that such steps could do. */
static void survey(builder *b, node_fate *fates)
{
    const th_program *program = b->plan->program;
    for (const th_node *node = program->nodes; node < program->nodes + program->node_count;
         node++) {
        for (uint32_t i = 0; i < node->input_count; i++) {
            b->tensors[node->inputs[i]].readers++;
            b->tensors[node->inputs[i]].last_reader = node;
        }
        if (node->outputs[0] != TH_NO_TENSOR)
            b->tensors[node->outputs[0]].node = node;
    }
    for (int32_t i = 0; i < program->node_count; i++) {
        const int32_t *in = program->nodes[i].inputs;
        fates[i].is_in_regions = program->nodes[i].operation != TH_OP_ADD ||
                                 !shape_equal(builder_shape(b, in[0]), builder_shape(b, in[1])) ||
                                 builder_shape(b, in[0])->rank < 2 ||
                                 !(may_take_addend(b, in[0]) || may_take_addend(b, in[1]));
    }
    for (int32_t id = 0; id < program->tensor_count; id++)
        b->tensors[id].node = NULL;
}

th_status plan_lower(plan *made, const machine *on, th_error *error)
{
    const th_program *program = made->program;
    builder b = {made, on, calloc(program->tensor_count + 1, sizeof(tensor_record)),
                 .error = error};
    node_fate *fates = calloc(program->node_count + 1, sizeof *fates);
    if (b.tensors && fates)
        survey(&b, fates);
    made->out_of_memory |= !b.tensors || !fates || !regions_find_among(program, fates);
    loss_head head = {0};
    for (int32_t i = 0; i < program->node_count && b.status == TH_OK && !made->out_of_memory; i++)
        lower_node(&b, &program->nodes[i], fates[i], &head);
    regions_free(program, fates);
    free(b.tensors);
    return made->out_of_memory ? out_of_memory(error) : b.status;
}
