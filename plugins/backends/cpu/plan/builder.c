/* Lowers a program node by node, and moves tensors between layouts and places. */
#include "../operations/operations.h"

#include <stdlib.h>

const th_shape *builder_shape(const builder *b, int32_t tensor)
{
    return &b->plan->program->tensors[tensor].shape;
}

extent builder_extent(const builder *b, int32_t tensor)
{
    const th_shape *shape = builder_shape(b, tensor);
    return shape->rank < 2 ? (extent){1, th_shape_count(shape), 1, 1} : extent_of(shape);
}

value_id builder_temporary(builder *b, int64_t floats)
{
    return plan_add_value(b->plan, (value){.place = TH_PLACE_TEMPORARY, .floats = floats});
}

int64_t builder_pieces(const builder *b, int64_t rows)
{
    const int64_t batch = b->plan->program->samples;
    return batch >= b->machine->threads && rows % batch == 0 ? batch : rows;
}

value_id builder_sums(builder *b, int64_t doubles)
{
    return builder_temporary(b, round_up(2 * doubles, LINE_FLOATS));
}

step_id builder_emit(builder *b, const step *emitted)
{
    step owned = *emitted;
    owned.owner = b->node;
    return plan_add_step(b->plan, &owned);
}

step *step_writing(const builder *b, value_id written)
{
    for (step *at = b->plan->steps + b->plan->step_count - 1; at > b->plan->steps; at--)
        for (int i = 0; i < MAX_STEP_OPERANDS; i++)
            if (at->operands[i].value == written && operand_is_written(at->operands[i]))
                return at;
    return b->plan->steps;
}

static value_id temporary_for(builder *b, int32_t tensor, layout kind)
{
    extent size = builder_extent(b, tensor);
    int64_t channels = kind == PIXELS ? builder_padded(b, size.channels) : size.channels;
    return builder_temporary(b, size.batch * size.height * size.width * channels);
}

static value_id own_place(builder *b, int32_t tensor)
{
    const th_tensor *described = &b->plan->program->tensors[tensor];
    return plan_add_value(b->plan, (value){.place = described->place,
                                           .at = described->at,
                                           .constant = described->values,
                                           .floats = th_shape_bytes(&described->shape) / 4});
}

value_id builder_input(builder *b, int32_t tensor, layout wanted)
{
    tensor_record *record = &b->tensors[tensor];
    if (!record->values[record->layout])
        record->values[PLAIN] = own_place(b, tensor);
    if (!record->values[wanted]) {
        record->values[wanted] = temporary_for(b, tensor, wanted);
        emit_move(b, tensor, record->layout, record->values[record->layout], wanted,
                  record->values[wanted]);
    }
    return record->values[wanted];
}

void builder_define(builder *b, int32_t tensor, layout given, value_id holder)
{
    b->tensors[tensor].layout = given;
    b->tensors[tensor].values[given] = holder;
}

value_id builder_output(builder *b, int32_t tensor, layout given)
{
    if (tensor == TH_NO_TENSOR)
        return 0;
    value_id holder = given == PLAIN ? own_place(b, tensor) : temporary_for(b, tensor, given);
    builder_define(b, tensor, given, holder);
    return holder;
}

value_id builder_fresh_output(builder *b, int32_t tensor, layout given)
{
    if (tensor == TH_NO_TENSOR || b->plan->program->tensors[tensor].place != TH_PLACE_GRADIENT)
        return builder_output(b, tensor, given);
    builder_define(b, tensor, given, temporary_for(b, tensor, given));
    return b->tensors[tensor].values[given];
}

step builder_plain_step(builder *b, const th_node *node, void (*run)(const frame *at))
{
    step made = {.run = run, .node = node, .samples = builder_shape(b, node->inputs[0])->dims[0]};
    made.operands[0] = (operand){READ_SLICE, builder_input(b, node->inputs[0], PLAIN)};
    made.operands[1] = (operand){WRITE_SLICE, builder_fresh_output(b, node->outputs[0], PLAIN)};
    return made;
}

void builder_emit_fusable(builder *b, const step *emitted, int32_t tensor)
{
    b->tensors[tensor].step = builder_emit(b, emitted);
}

step *builder_fusable_step(const builder *b, int32_t tensor)
{
    const tensor_record *record = &b->tensors[tensor];
    step *writer = &b->plan->steps[record->step];
    bool is_private =
        record->readers == 1 && b->plan->program->tensors[tensor].place == TH_PLACE_TEMPORARY;
    return record->step && is_private && !writer->relu ? writer : NULL;
}

void builder_fuse(builder *b, int32_t tensor, int32_t result)
{
    const tensor_record *record = &b->tensors[tensor];
    builder_define(b, result, record->layout, record->values[record->layout]);
    b->tensors[result].step = record->step;
}

/* Copies a tensor that is not temporary to its place, unless it was written there. */
static void store_output(builder *b, int32_t tensor)
{
    const tensor_record *record = &b->tensors[tensor];
    const th_tensor *described = &b->plan->program->tensors[tensor];
    value_id holder = record->values[record->layout];
    const value *held = &b->plan->values[holder];
    if (described->place != TH_PLACE_TEMPORARY &&
        (held->place != described->place || held->at != described->at))
        emit_move(b, tensor, record->layout, holder, PLAIN, own_place(b, tensor));
}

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

static void lower_node(builder *b, const th_node *node, node_fate fate)
{
    b->node = node;
    if (!fate.is_in_regions)
        lower_by_kernel(b, node);
    else if (fate.ended)
        lower_region(b, fate.ended);
    else
        return;
    for (uint32_t i = 0; i < node->output_count && b->status == TH_OK; i++)
        if (node->outputs[i] != TH_NO_TENSOR) {
            b->tensors[node->outputs[i]].node = node;
            store_output(b, node->outputs[i]);
        }
}

th_status plan_lower(plan *made, const machine *on, th_error *error)
{
    const th_program *program = made->program;
    builder b = {made, on,    calloc(program->tensor_count + 1, sizeof(tensor_record)),
                 NULL, TH_OK, error};
    node_fate *fates = b.tensors ? regions_find(program) : NULL;
    if (!fates) {
        free(b.tensors);
        return out_of_memory(error);
    }
    for (int32_t i = 0; i < program->node_count; i++)
        for (uint32_t j = 0; j < program->nodes[i].input_count; j++)
            b.tensors[program->nodes[i].inputs[j]].readers++;
    for (int32_t i = 0; i < program->node_count && b.status == TH_OK && !made->out_of_memory; i++)
        lower_node(&b, &program->nodes[i], fates[i]);
    regions_free(program, fates);
    free(b.tensors);
    return made->out_of_memory ? out_of_memory(error) : b.status;
}
