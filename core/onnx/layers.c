/* The layers. The weights keep their names and layout. Where ONNX wants another, nodes rearrange
 * them, which a runtime does once, as it loads the file. */
#include "onnx/translation.h"

/* The attribute `key_h` for axis 0, and the one for widths, which follows it, for axis 1. */
static int64_t attribute(const operands *op, int64_t key_h, int axis)
{
    return (int64_t)th_node_attribute(op->node, key_h + axis);
}

/* Runtimes disagree on ceil_mode's last window, so more padding at the end stands for it. */
static buffer window(const operands *op, const int64_t *kernel)
{
    int64_t strides[2], pads[4];
    for (int axis = 0; axis < 2; axis++) {
        strides[axis] = attribute(op, TH_ATTRIBUTE_STRIDE_H, axis);
        pads[axis] = attribute(op, TH_ATTRIBUTE_PADDING_H, axis);
        int64_t reach = (op->y.dims[2 + axis] - 1) * strides[axis] + kernel[axis] - pads[axis];
        pads[2 + axis] = MAX(pads[axis], reach - op->x.dims[2 + axis]);
    }
    buffer attributes = {0};
    onnx_integers(&attributes, "kernel_shape", kernel, 2);
    onnx_integers(&attributes, "strides", strides, 2);
    onnx_integers(&attributes, "pads", pads, 4);
    return attributes;
}

static const char *conv2d(onnx_graph *out, const operands *op)
{
    buffer attributes = window(op, &op->weight->dims[2]);
    onnx_integer(&attributes, "group", attribute(op, TH_ATTRIBUTE_GROUPS, 0));
    return onnx_node(out, "Conv", &attributes, op->in);
}

static const char *conv_transpose2d(onnx_graph *out, const operands *op)
{
    int64_t strides[2], pads[4], extra[2];
    for (int axis = 0; axis < 2; axis++) {
        strides[axis] = attribute(op, TH_ATTRIBUTE_STRIDE_H, axis);
        pads[axis] = pads[2 + axis] = attribute(op, TH_ATTRIBUTE_PADDING_H, axis);
        extra[axis] = op->y.dims[2 + axis] + 2 * pads[axis] - op->weight->dims[2 + axis] -
                      (op->x.dims[2 + axis] - 1) * strides[axis];
    }
    buffer attributes = {0};
    onnx_integers(&attributes, "strides", strides, 2);
    onnx_integers(&attributes, "pads", pads, 4);
    onnx_integers(&attributes, "output_padding", extra, 2);
    onnx_integer(&attributes, "group", attribute(op, TH_ATTRIBUTE_GROUPS, 0));
    return onnx_node(out, "ConvTranspose", &attributes, op->in);
}

static const char *pool2d(onnx_graph *out, const operands *op)
{
    buffer attributes = window(op, (int64_t[]){attribute(op, TH_ATTRIBUTE_KERNEL_H, 0),
                                               attribute(op, TH_ATTRIBUTE_KERNEL_H, 1)});
    if (op->node->operation == TH_OP_MAX_POOL2D)
        return onnx_node(out, "MaxPool", &attributes, op->in);
    onnx_integer(&attributes, "count_include_pad", 1);
    return onnx_node(out, "AveragePool", &attributes, op->in);
}

/* The matrix that averages `from` values to `to`: rows from the left, columns from the right. */
static const char *averaging_matrix(onnx_graph *out, int64_t from, int64_t to, bool from_left)
{
    float *shares = memory_new((size_t)(from * to) * sizeof *shares);
    for (int64_t o = 0; o < to; o++) {
        int64_t first = o * from / to, end = divide_up((o + 1) * from, to);
        for (int64_t i = first; i < end; i++)
            shares[from_left ? o * from + i : i * to + o] = 1 / (float)(end - first);
    }
    const th_shape shape = {TH_FLOAT32, 2, {from_left ? to : from, from_left ? from : to}};
    const char *name = onnx_constant(out, &shape, shares);
    free(shares);
    return name;
}

static const char *adaptive_pool2d(onnx_graph *out, const operands *op)
{
    const int64_t *from = &op->x.dims[2], *to = &op->y.dims[2];
    if (to[0] == 1 && to[1] == 1)
        return onnx_node(out, "GlobalAveragePool", NULL, op->in);
    if (from[0] % to[0] || from[1] % to[1]) { /* the windows differ in size, or overlap */
        const char *rows = averaging_matrix(out, from[0], to[0], true);
        const char *columns = averaging_matrix(out, from[1], to[1], false);
        const char *narrow = ONNX_NODE(out, "MatMul", NULL, op->in[0], columns);
        return ONNX_NODE(out, "MatMul", NULL, rows, narrow);
    }
    const int64_t kernel[] = {from[0] / to[0], from[1] / to[1]};
    buffer attributes = {0};
    onnx_integers(&attributes, "kernel_shape", kernel, 2);
    onnx_integers(&attributes, "strides", kernel, 2);
    return onnx_node(out, "AveragePool", &attributes, op->in);
}

static const char *linear(onnx_graph *out, const operands *op)
{
    if (op->x.rank == 2) {
        buffer attributes = {0};
        onnx_integer(&attributes, "transB", 1);
        return onnx_node(out, "Gemm", &attributes, op->in);
    }
    if (op->x.rank == 4) {
        const char *kernel =
            ONNX_NODE(out, "Unsqueeze", NULL, op->in[1], onnx_vector(out, (int64_t[]){2, 3}, 2));
        return ONNX_NODE(out, "Conv", NULL, op->in[0], kernel, op->in[2]);
    }
    const char *weight = onnx_transpose(out, op->in[1], (int64_t[]){1, 0}, 2);
    const char *product = ONNX_NODE(out, "MatMul", NULL, op->in[0], weight);
    return op->in[2] ? ONNX_NODE(out, "Add", NULL, product, op->in[2]) : product;
}

static buffer epsilon_of(const operands *op)
{
    buffer attributes = {0};
    onnx_real(&attributes, "epsilon", th_node_attribute(op->node, TH_ATTRIBUTE_EPSILON));
    return attributes;
}

static const char *batch_norm(onnx_graph *out, const operands *op)
{
    buffer attributes = epsilon_of(op);
    return onnx_node(out, "BatchNormalization", &attributes, op->in);
}

/* ONNX's normalises the last dimension. */
static const char *layer_norm(onnx_graph *out, const operands *op)
{
    bool image = op->x.rank == 4;
    const char *x = image ? onnx_transpose(out, op->in[0], (int64_t[]){0, 2, 3, 1}, 4) : op->in[0];
    buffer attributes = epsilon_of(op);
    const char *y = ONNX_NODE(out, "LayerNormalization", &attributes, x, op->in[1], op->in[2]);
    return image ? onnx_transpose(out, y, (int64_t[]){0, 3, 1, 2}, 4) : y;
}

/* ONNX's LSTM has the time first, a dimension for the direction, the gates in the order i o f g,
 * and its two biases in one row. */
static const char *lstm(onnx_graph *out, const operands *op)
{
    static const int64_t our_gate[] = {0, 3, 1, 2}, swap[] = {1, 0, 2};
    int64_t hidden = op->y.dims[2];
    int64_t *rows = memory_new((size_t)(4 * hidden) * sizeof *rows);
    for (int64_t i = 0; i < 4 * hidden; i++)
        rows[i] = our_gate[i / hidden] * hidden + i % hidden;
    const char *order = onnx_constant(out, &(th_shape){TH_INT64, 2, {1, 4 * hidden}}, rows);
    free(rows);
    const char *parts[4];
    for (int i = 0; i < 4; i++)
        parts[i] = ONNX_NODE(out, "Gather", NULL, op->in[1 + i], order);
    const char *biases = onnx_node_with(out, "Concat", "axis", 1, parts[2], parts[3]);
    const char *x = onnx_transpose(out, op->in[0], swap, 3);
    buffer attributes = {0};
    onnx_integer(&attributes, "hidden_size", hidden);
    const char *y = ONNX_NODE(out, "LSTM", &attributes, x, parts[0], parts[1], biases);
    y = ONNX_NODE(out, "Squeeze", NULL, y, onnx_vector(out, (int64_t[]){1}, 1));
    return onnx_transpose(out, y, swap, 3);
}

static const char *last_step(onnx_graph *out, const operands *op)
{
    const char *last = onnx_constant(out, &(th_shape){TH_INT64, 0, {0}}, &(int64_t){-1});
    return onnx_node_with(out, "Gather", "axis", 1, op->in[0], last);
}

static const char *embedding(onnx_graph *out, const operands *op)
{
    return ONNX_NODE(out, "Gather", NULL, op->in[1], op->in[0]);
}

static const char *concat(onnx_graph *out, const operands *op)
{
    return onnx_node_with(out, "Concat", "axis", 1, op->in[0], op->in[1]);
}

/* In the form that runtimes recognise and fuse. */
static const char *gelu(onnx_graph *out, const operands *op)
{
    const char *y = ONNX_NODE(out, "Div", NULL, op->in[0], onnx_number(out, M_SQRT2));
    y = ONNX_NODE(out, "Erf", NULL, y);
    y = ONNX_NODE(out, "Add", NULL, y, onnx_number(out, 1));
    y = ONNX_NODE(out, "Mul", NULL, op->in[0], y);
    return ONNX_NODE(out, "Mul", NULL, y, onnx_number(out, 0.5));
}

static const char *silu(onnx_graph *out, const operands *op)
{
    return ONNX_NODE(out, "Mul", NULL, op->in[0], onnx_node(out, "Sigmoid", NULL, op->in));
}

/* An evaluation holds neither dropout nor stochastic depth. */
const translation layer_translations[] = {
    {TH_OP_CONV2D, .translate = conv2d},
    {TH_OP_CONV2D_BACKWARD_DATA, .translate = conv_transpose2d},
    {TH_OP_LINEAR, .translate = linear},
    {TH_OP_BATCH_NORM, .translate = batch_norm},
    {TH_OP_RELU, .type = "Relu"},
    {TH_OP_MAX_POOL2D, .translate = pool2d},
    {TH_OP_ADAPTIVE_AVG_POOL2D, .translate = adaptive_pool2d},
    {TH_OP_FLATTEN, .type = "Flatten"},
    {TH_OP_EMBEDDING, .translate = embedding},
    {TH_OP_LSTM, .translate = lstm},
    {TH_OP_LAST_STEP, .translate = last_step},
    {TH_OP_AVG_POOL2D, .translate = pool2d},
    {TH_OP_CONCAT, .translate = concat},
    {TH_OP_LAYER_NORM, .translate = layer_norm},
    {TH_OP_GELU, .translate = gelu},
    {TH_OP_SILU, .translate = silu},
    {TH_OP_SIGMOID, .type = "Sigmoid"},
    {0},
};
