/* The primitives, but for the convolutions and pools. */
#include "onnx/translation.h"

static const char *cast_to(onnx_graph *out, enum onnx_element type, const char *x)
{
    return onnx_node_with(out, "Cast", "to", type, x, NULL);
}

static const char *one_integer(onnx_graph *out, int64_t number)
{
    return onnx_vector(out, &number, 1);
}

static int64_t axis_of(const operands *op)
{
    return node_integer(op->node, TH_ATTRIBUTE_AXIS);
}

static const char *cast(onnx_graph *out, const operands *op)
{
    return cast_to(out, ELEMENT_FLOAT, op->in[0]);
}

static const char *comparison(onnx_graph *out, const operands *op)
{
    const char *type = op->node->operation == TH_OP_EQUAL ? "Equal" : "Greater";
    return cast_to(out, ELEMENT_FLOAT, onnx_node(out, type, NULL, op->in));
}

static const char *where(onnx_graph *out, const operands *op)
{
    return ONNX_NODE(out, "Where", NULL, cast_to(out, ELEMENT_BOOL, op->in[0]), op->in[1],
                     op->in[2]);
}

static const char *log_of_1_plus(onnx_graph *out, const operands *op)
{
    return ONNX_NODE(out, "Log", NULL, ONNX_NODE(out, "Add", NULL, op->in[0], onnx_number(out, 1)));
}

static const char *to_dims(onnx_graph *out, const operands *op)
{
    return ONNX_NODE(out, op->node->operation == TH_OP_EXPAND ? "Expand" : "Reshape", NULL,
                     op->in[0], op->dims);
}

static const char *permute(onnx_graph *out, const operands *op)
{
    const th_shape order = node_list(op->node, TH_ATTRIBUTE_AXES);
    return order.rank ? onnx_transpose(out, op->in[0], order.dims, order.rank) : op->in[0];
}

static const char *slice_of(onnx_graph *out, const operands *op)
{
    const int64_t start = node_integer(op->node, TH_ATTRIBUTE_START);
    const int64_t step = node_integer(op->node, TH_ATTRIBUTE_STEP);
    const int64_t numbers[] = {start, start + (op->y.dims[axis_of(op)] - 1) * step + 1, axis_of(op),
                               step};
    const char *inputs[TH_COUNT(numbers) + 2] = {op->in[0]};
    for (size_t i = 0; i < TH_COUNT(numbers); i++)
        inputs[1 + i] = one_integer(out, numbers[i]);
    return onnx_node(out, "Slice", NULL, inputs);
}

static const char *pad(onnx_graph *out, const operands *op)
{
    const int64_t axis = axis_of(op);
    int64_t pads[2 * TH_MAX_RANK] = {0};
    pads[axis] = node_integer(op->node, TH_ATTRIBUTE_START);
    pads[op->x.rank + axis] = op->y.dims[axis] - op->x.dims[axis] - pads[axis];
    const char *amounts = onnx_vector(out, pads, 2 * (int64_t)op->x.rank);
    return ONNX_NODE(out, "Pad", NULL, op->in[0], amounts,
                     onnx_number(out, th_node_attribute(op->node, TH_ATTRIBUTE_VALUE)));
}

static const char *reduction(onnx_graph *out, const operands *op)
{
    const th_shape axes = node_list(op->node, TH_ATTRIBUTE_AXES);
    if (op->node->operation == TH_OP_REDUCE_SUM)
        return ONNX_NODE(out, "ReduceSum", NULL, op->in[0], onnx_vector(out, axes.dims, axes.rank));
    buffer attributes = {0};
    onnx_integers(&attributes, "axes", axes.dims, axes.rank);
    return onnx_node(out, "ReduceMax", &attributes, op->in);
}

static const char *gather(onnx_graph *out, const operands *op)
{
    const char *index = cast_to(out, ELEMENT_INT64, op->in[1]);
    if (th_shape_count(op->weight) == op->weight->dims[axis_of(op)]) {
        index = ONNX_NODE(out, "Reshape", NULL, index, one_integer(out, -1));
        return onnx_node_with(out, "Gather", "axis", axis_of(op), op->in[0], index);
    }
    index = ONNX_NODE(out, "Expand", NULL, index, op->dims);
    return onnx_node_with(out, "GatherElements", "axis", axis_of(op), op->in[0], index);
}

/* What lies outside adds 0 to the first element. */
static const char *scatter_add(onnx_graph *out, const operands *op)
{
    const char *zero = onnx_number(out, 0),
               *length = onnx_number(out, (double)op->y.dims[axis_of(op)]);
    const char *is_before_end = ONNX_NODE(out, "Less", NULL, op->in[1], length);
    const char *is_inside = ONNX_NODE(out, "And", NULL, is_before_end,
                                      ONNX_NODE(out, "GreaterOrEqual", NULL, op->in[1], zero));
    const char *index =
        cast_to(out, ELEMENT_INT64, ONNX_NODE(out, "Where", NULL, is_inside, op->in[1], zero));
    index = ONNX_NODE(out, "Expand", NULL, index, ONNX_NODE(out, "Shape", NULL, op->in[0]));
    const char *terms = ONNX_NODE(out, "Where", NULL, is_inside, op->in[0], zero);
    const char *zeros = ONNX_NODE(out, "Expand", NULL, zero, op->dims);
    buffer attributes = {0};
    onnx_integer(&attributes, "axis", axis_of(op));
    onnx_text(&attributes, "reduction", "add");
    return ONNX_NODE(out, "ScatterElements", &attributes, zeros, index, terms);
}

static const char *matmul(onnx_graph *out, const operands *op)
{
    const uint32_t rank = op->y.rank;
    int64_t swap[TH_MAX_RANK] = {0, 1, 2, 3, 4, 5};
    swap[rank - 2]++;
    swap[rank - 1]--;
    const char *factors[] = {op->in[0], op->in[1], NULL};
    for (int i = 0; i < 2; i++)
        if (node_integer(op->node, TH_ATTRIBUTE_TRANSPOSE_A + i))
            factors[i] = onnx_transpose(out, factors[i], swap, rank);
    return onnx_node(out, "MatMul", NULL, factors);
}

const translation primitive_translations[] = {
    {TH_OP_COPY, .type = "Identity"},
    {TH_OP_ADD, .type = "Add"},
    {TH_OP_SUBTRACT, .type = "Sub"},
    {TH_OP_MULTIPLY, .type = "Mul"},
    {TH_OP_DIVIDE, .type = "Div"},
    {TH_OP_MINIMUM, .type = "Min"},
    {TH_OP_MAXIMUM, .type = "Max"},
    {TH_OP_POWER, .type = "Pow"},
    {TH_OP_SQRT, .type = "Sqrt"},
    {TH_OP_ABS, .type = "Abs"},
    {TH_OP_EXP, .type = "Exp"},
    {TH_OP_LOG, .type = "Log"},
    {TH_OP_TANH, .type = "Tanh"},
    {TH_OP_ERF, .type = "Erf"},
    {TH_OP_SIN, .type = "Sin"},
    {TH_OP_COS, .type = "Cos"},
    {TH_OP_FLOOR, .type = "Floor"},
    {TH_OP_LOG1P, .translate = log_of_1_plus},
    {TH_OP_CAST, .translate = cast},
    {TH_OP_GREATER, .translate = comparison},
    {TH_OP_EQUAL, .translate = comparison},
    {TH_OP_SELECT, .translate = where},
    {TH_OP_RESHAPE, .translate = to_dims, .needs_dims = true},
    {TH_OP_EXPAND, .translate = to_dims, .needs_dims = true},
    {TH_OP_PERMUTE, .translate = permute},
    {TH_OP_SLICE, .translate = slice_of},
    {TH_OP_PAD, .translate = pad},
    {TH_OP_REDUCE_SUM, .translate = reduction},
    {TH_OP_REDUCE_MAX, .translate = reduction},
    {TH_OP_GATHER, .translate = gather, .needs_dims = true},
    {TH_OP_SCATTER_ADD, .translate = scatter_add, .needs_dims = true},
    {TH_OP_BATCHED_PRODUCT, .translate = matmul},
    {0},
};
