#include "operations.h"

/* An embedding is claimed so that an id outside it gets a message, a concatenation because its
 * definition pads and adds, and the norms for their accuracy. XLA fuses the rest by itself. */
bool operations_claim(const th_program *program, const th_node *node, uint32_t precision)
{
    const uint32_t code = node->operation;
    return (code == TH_OP_EMBEDDING || code == TH_OP_CONCAT || code == TH_OP_BATCH_NORM ||
            code == TH_OP_LAYER_NORM) &&
           claims_layers(program, node, precision);
}

static hlo operand(const call *op, int index)
{
    return hlo_expand(op->in[index], op->shape);
}

static hlo copy(const call *op)
{
    return operand(op, 0);
}

static hlo as_floats(const call *op)
{
    return hlo_convert(op->in[0], HLO_F32);
}

static hlo constant(const call *op)
{
    return hlo_scalar(op->body, (float)th_node_attribute(op->node, TH_ATTRIBUTE_VALUE));
}

static hlo comparison(const call *op)
{
    const char *direction = op->node->operation == TH_OP_GREATER ? "GT" : "EQ";
    return hlo_convert(hlo_compare(operand(op, 0), direction, operand(op, 1)), HLO_F32);
}

static hlo selection(const call *op)
{
    const hlo holds = hlo_compare(op->in[0], "NE", hlo_filled(op->in[0], 0));
    return hlo_select(holds, operand(op, 1), operand(op, 2));
}

/* XLA's own does not reach 1, so a GELU far below 0 would not be 0. */
static hlo error_function(const call *op)
{
    const hlo x = op->in[0], is_far = hlo_compare(hlo_unary("abs", x), "GE", hlo_filled(x, 4));
    return hlo_select(is_far, hlo_unary("sign", x), hlo_unary("chlo.erf", x));
}

static hlo permute(const call *op)
{
    return hlo_transpose(op->in[0], node_list(op->node, TH_ATTRIBUTE_AXES));
}

static hlo slice(const call *op)
{
    const int64_t axis = node_integer(op->node, TH_ATTRIBUTE_AXIS);
    return hlo_slice(op->in[0], axis, node_integer(op->node, TH_ATTRIBUTE_START),
                     op->shape.dims[axis], node_integer(op->node, TH_ATTRIBUTE_STEP));
}

static hlo pad(const call *op)
{
    const int64_t axis = node_integer(op->node, TH_ATTRIBUTE_AXIS);
    const th_shape none = {.rank = op->shape.rank};
    th_shape before = none, after = none;
    before.dims[axis] = node_integer(op->node, TH_ATTRIBUTE_START);
    after.dims[axis] = op->shape.dims[axis] - before.dims[axis] - op->in[0].type.shape.dims[axis];
    return hlo_pad(op->in[0], (float)th_node_attribute(op->node, TH_ATTRIBUTE_VALUE), before, after,
                   none);
}

static hlo reduce(const call *op)
{
    return hlo_reduce(op->in[0], node_list(op->node, TH_ATTRIBUTE_AXES),
                      op->node->operation == TH_OP_REDUCE_SUM);
}

static hlo sum_all(const call *op)
{
    const th_shape axes = {.rank = op->in[0].type.shape.rank, .dims = {0, 1, 2, 3, 4, 5}};
    return hlo_reduce(op->in[0], axes, true);
}

static hlo product(const call *op)
{
    const batched_product size = batched_product_of(op->program, op->node);
    const int rows = (int)op->shape.rank - 2;
    const hlo_phrase batch = hlo_list((th_shape){.rank = (uint32_t)rows, .dims = {0, 1, 2, 3}});
    return hlo_apply("dot_general",
                     OPERANDS(call_factor(op, op->in[0]), call_factor(op, op->in[1])),
                     (hlo_type){HLO_F32, op->shape},
                     "{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [%s], "
                     "rhs_batching_dimensions = [%s], lhs_contracting_dimensions = [%d], "
                     "rhs_contracting_dimensions = [%d]>, %s}",
                     batch.text, batch.text, rows + !size.transposes_a, rows + size.transposes_b,
                     call_precision(op));
}

static hlo concat(const call *op)
{
    return hlo_apply("concatenate", OPERANDS(op->in[0], op->in[1]), (hlo_type){HLO_F32, op->shape},
                     "{dimension = 1 : i64}");
}

/* The first or the last channels, as many as that output has. */
static hlo channels_for(const call *op, int output)
{
    const int64_t count = op->program->tensors[op->node->outputs[output]].shape.dims[1];
    return hlo_slice(op->in[0], 1, output ? op->in[0].type.shape.dims[1] - count : 0, count, 1);
}

static hlo first_channels(const call *op)
{
    return channels_for(op, 0);
}

static hlo last_channels(const call *op)
{
    return channels_for(op, 1);
}

static hlo bias_gradient(const call *op)
{
    return hlo_reduce(op->in[0], SHAPE(0, 2, 3), true);
}

static const struct translation {
    uint32_t operation;
    const char *name;                  /* of the same element-wise operation; or */
    hlo (*outputs[2])(const call *op); /* what writes each output; or */
    void (*whole)(call *op);           /* all of them */
} translations[] = {
    {TH_OP_ADD, .name = "add"},
    {TH_OP_SUBTRACT, .name = "subtract"},
    {TH_OP_MULTIPLY, .name = "multiply"},
    {TH_OP_DIVIDE, .name = "divide"},
    {TH_OP_MINIMUM, .name = "minimum"},
    {TH_OP_MAXIMUM, .name = "maximum"},
    {TH_OP_POWER, .name = "power"},
    {TH_OP_SQRT, .name = "sqrt"},
    {TH_OP_ABS, .name = "abs"},
    {TH_OP_EXP, .name = "exponential"},
    {TH_OP_LOG, .name = "log"},
    {TH_OP_LOG1P, .name = "log_plus_one"},
    {TH_OP_TANH, .name = "tanh"},
    {TH_OP_SIN, .name = "sine"},
    {TH_OP_COS, .name = "cosine"},
    {TH_OP_FLOOR, .name = "floor"},
    {TH_OP_ERF, .outputs = {error_function}},
    {TH_OP_GREATER, .outputs = {comparison}},
    {TH_OP_EQUAL, .outputs = {comparison}},
    {TH_OP_SELECT, .outputs = {selection}},
    {TH_OP_CONSTANT, .outputs = {constant}},
    {TH_OP_COPY, .outputs = {copy}},
    {TH_OP_EXPAND, .outputs = {copy}},
    {TH_OP_CAST, .outputs = {as_floats}},
    {TH_OP_RESHAPE, .outputs = {as_floats}},
    {TH_OP_PERMUTE, .outputs = {permute}},
    {TH_OP_SLICE, .outputs = {slice}},
    {TH_OP_PAD, .outputs = {pad}},
    {TH_OP_REDUCE_SUM, .outputs = {reduce}},
    {TH_OP_REDUCE_MAX, .outputs = {reduce}},
    {TH_OP_SUM, .outputs = {sum_all}},
    {TH_OP_GATHER, .outputs = {gather}},
    {TH_OP_SCATTER_ADD, .outputs = {scatter_add}},
    {TH_OP_BATCHED_PRODUCT, .outputs = {product}},
    {TH_OP_CONV2D, .outputs = {convolution}},
    {TH_OP_CONV2D_BACKWARD_DATA, .outputs = {convolution_backward_data}},
    {TH_OP_CONV2D_BACKWARD_WEIGHTS, .outputs = {convolution_backward_weights, bias_gradient}},
    {TH_OP_MAX_POOL2D, .outputs = {max_pool}},
    {TH_OP_MAX_POOL2D_BACKWARD, .outputs = {max_pool_backward}},
    {TH_OP_AVG_POOL2D, .outputs = {average_pool}},
    {TH_OP_AVG_POOL2D_BACKWARD, .outputs = {average_pool_backward}},
    {TH_OP_DROPOUT, .outputs = {dropout}},
    {TH_OP_EMBEDDING, .outputs = {embedding}},
    {TH_OP_EMBEDDING_BACKWARD, .outputs = {embedding_backward}},
    {TH_OP_CONCAT, .outputs = {concat}},
    {TH_OP_CONCAT_BACKWARD, .outputs = {first_channels, last_channels}},
    {TH_OP_BATCH_NORM, .whole = batch_norm},
    {TH_OP_BATCH_NORM_BACKWARD, .whole = batch_norm_backward},
    {TH_OP_LAYER_NORM, .whole = layer_norm},
    {TH_OP_LAYER_NORM_BACKWARD, .whole = layer_norm_backward},
};

bool operations_write(call *op)
{
    const struct translation *row = translations;
    while (row->operation != op->node->operation)
        if (++row == translations + TH_COUNT(translations))
            return false;
    if (row->whole)
        row->whole(op);
    if (row->name)
        op->out[0] = op->node->input_count == 1
                         ? hlo_unary(row->name, operand(op, 0))
                         : hlo_binary(row->name, operand(op, 0), operand(op, 1));
    for (size_t i = 0; i < TH_COUNT(row->outputs); i++)
        if (row->outputs[i] && op->node->outputs[i] != TH_NO_TENSOR)
            op->out[i] = row->outputs[i](op);
    return true;
}
