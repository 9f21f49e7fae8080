/* Convolutions. All are made of the plain one and its two backward operations. */
#include "families.h"

#include <inttypes.h>

static th_status infer_conv2d(const th_node *node, const th_shape *in, th_shape *out,
                              th_error *error)
{
    TH_TRY(need_rank(&in[0], 4, error));
    int64_t groups = (int64_t)th_node_attribute(node, TH_ATTRIBUTE_GROUPS);
    if (in[0].dims[1] % groups || in[1].dims[0] % groups)
        return th_fail(error, TH_INVALID,
                       "%" PRId64 " groups do not divide %" PRId64 " channels in and %" PRId64
                       " out",
                       groups, in[0].dims[1], in[1].dims[0]);
    TH_TRY(infer_weighted(node, in, 1, 4, 2, out, error));
    return slide_window(node, &in[1].dims[2], out, error);
}

/* One more operation with the node's strides, padding and groups, and then these attributes. */
static th_value convolve(const application *op, uint32_t code, const th_value *inputs,
                         uint32_t input_count, const th_attribute *further, uint32_t count)
{
    static const int64_t kept[] = {TH_ATTRIBUTE_STRIDE_H, TH_ATTRIBUTE_STRIDE_W,
                                   TH_ATTRIBUTE_PADDING_H, TH_ATTRIBUTE_PADDING_W,
                                   TH_ATTRIBUTE_GROUPS};
    th_attribute attributes[TH_MAX_ATTRIBUTES];
    uint32_t total = 0;
    for (size_t i = 0; i < TH_COUNT(kept); i++)
        if (setting(op, kept[i]))
            attributes[total++] = (th_attribute){kept[i], (double)setting(op, kept[i])};
    for (uint32_t i = 0; i < count; i++)
        attributes[total++] = further[i];
    return op->graph->apply(op->graph, code, inputs, input_count, attributes, total);
}

static th_status infer_dilated(const th_node *node, const th_shape *in, th_shape *out,
                               th_error *error)
{
    th_shape widened[] = {in[0], in[1], in[2]};
    for (int axis = 0; axis < 2; axis++)
        widened[1].dims[2 + axis] =
            (in[1].dims[2 + axis] - 1) * node_integer(node, TH_ATTRIBUTE_DILATION_H + axis) + 1;
    return infer_conv2d(node, widened, out, error);
}

/* Pixels whose distance is a multiple of the dilation form an image of their own. */
static th_value dilated(const application *op)
{
    const int64_t down = setting(op, TH_ATTRIBUTE_DILATION_H),
                  across = setting(op, TH_ATTRIBUTE_DILATION_W);
    if (down == 1 && across == 1)
        return convolve(op, TH_OP_CONV2D, op->in, op->node->input_count, NULL, 0);
    const int64_t batch = op->shape.dims[0], channels = op->shapes[0].dims[1];
    th_value x = op->in[0];
    for (int axis = 0; axis < 2; axis++) {
        const int64_t padding = setting(op, TH_ATTRIBUTE_PADDING_H + axis),
                      gap = axis ? across : down;
        const int64_t padded = th_dim(x, 2 + axis) + 2 * padding;
        x = th_pad(x, 2 + axis, padding, padding + (gap - padded % gap) % gap, 0);
    }
    const int64_t height = th_dim(x, 2) / down, width = th_dim(x, 3) / across;
    x = th_permute(th_reshape(x, batch, channels, height, down, width, across), 0, 3, 5, 1, 2, 4);
    const th_value inputs[] = {th_reshape(x, -1, channels, height, width), op->in[1], op->in[2]};
    const th_attribute groups = {TH_ATTRIBUTE_GROUPS, (double)setting(op, TH_ATTRIBUTE_GROUPS)};
    th_value y =
        op->graph->apply(op->graph, TH_OP_CONV2D, inputs, op->node->input_count, &groups, 1);
    const int64_t outputs = th_dim(y, 1), rows = th_dim(y, 2), columns = th_dim(y, 3);
    y = th_permute(th_reshape(y, batch, down, across, outputs, rows, columns), 0, 3, 4, 1, 5, 2);
    y = th_reshape(y, batch, outputs, rows * down, columns * across);
    for (int axis = 0; axis < 2; axis++)
        y = th_slice(y, 2 + axis, 0, op->shape.dims[2 + axis],
                     setting(op, TH_ATTRIBUTE_STRIDE_H + axis));
    return y;
}

static th_status infer_conv1d(const th_node *node, const th_shape *in, th_shape *out,
                              th_error *error)
{
    (void)node;
    *out = in[0];
    if (in[0].rank == 3 && in[1].rank == 3)
        return TH_OK;
    return th_fail(error, TH_INVALID,
                   "needs x [N, C, L] and a weight [O, C, K], but gets %s and %s",
                   shape_text(&in[0]).text, shape_text(&in[1]).text);
}

static th_value conv1d(const application *op)
{
    th_value inputs[] = {op->in[0], op->in[1], op->in[2]};
    for (int i = 0; i < 2; i++)
        inputs[i] = th_reshape(inputs[i], op->shapes[i].dims[0], op->shapes[i].dims[1], 1, -1);
    const th_attribute dilation = {TH_ATTRIBUTE_DILATION_W,
                                   (double)setting(op, TH_ATTRIBUTE_DILATION_W)};
    const th_value y =
        convolve(op, TH_OP_DILATED_CONV2D, inputs, op->node->input_count, &dilation, 1);
    return th_reshape(y, th_dim(y, 0), th_dim(y, 1), -1);
}

static th_status infer_backward_data(const th_node *node, const th_shape *in, th_shape *out,
                                     th_error *error)
{
    (void)error;
    *out = (th_shape){TH_FLOAT32,
                      4,
                      {in[0].dims[0], in[1].dims[1] * node_integer(node, TH_ATTRIBUTE_GROUPS),
                       node_integer(node, TH_ATTRIBUTE_OUTPUT_H),
                       node_integer(node, TH_ATTRIBUTE_OUTPUT_W)}};
    return TH_OK;
}

static th_status infer_transposed(const th_node *node, const th_shape *in, th_shape *out,
                                  th_error *error)
{
    TH_TRY(need_rank(&in[0], 4, error));
    const int64_t groups = node_integer(node, TH_ATTRIBUTE_GROUPS);
    if (in[1].rank != 4 || in[1].dims[0] != in[0].dims[1] || in[1].dims[0] % groups)
        return th_fail(error, TH_INVALID,
                       "the weight %s does not fit the input %s in %" PRId64 " groups",
                       shape_text(&in[1]).text, shape_text(&in[0]).text, groups);
    *out = (th_shape){TH_FLOAT32, 4, {in[0].dims[0], in[1].dims[1] * groups}};
    for (int axis = 0; axis < 2; axis++) {
        const int64_t stride = node_integer(node, TH_ATTRIBUTE_STRIDE_H + axis);
        const int64_t extra = node_integer(node, TH_ATTRIBUTE_OUTPUT_PADDING_H + axis);
        if (extra >= stride)
            return th_fail(error, TH_INVALID, "the output padding must be less than the stride");
        out->dims[2 + axis] = (in[0].dims[2 + axis] - 1) * stride + in[1].dims[2 + axis] + extra -
                              2 * node_integer(node, TH_ATTRIBUTE_PADDING_H + axis);
    }
    return need_vectors(node, in, 2, out->dims[1], error);
}

static th_value transposed(const application *op)
{
    const th_attribute size[] = {{TH_ATTRIBUTE_OUTPUT_H, (double)op->shape.dims[2]},
                                 {TH_ATTRIBUTE_OUTPUT_W, (double)op->shape.dims[3]}};
    const th_value y = convolve(op, TH_OP_CONV2D_BACKWARD_DATA, op->in, 2, size, 2);
    return op->in[2].graph ? th_add(y, along_axis(op->in[2], 1, 4)) : y;
}

static const attribute_rule rule_dilation_w = {
    TH_ATTRIBUTE_DILATION_W, "dilation", WHOLE, 1, 1, MAX_EXTENT};

/* clang-format off */
#define WINDOW &rule_stride_h, &rule_stride_w, &rule_padding_h, &rule_padding_w, &rule_groups

const operation convolution_operations[] = {
    {TH_OP_CONV2D, "conv2d", "xxx", .optional_inputs = 1, .attributes = {WINDOW},
     .infer = infer_conv2d, .flops = forward_flops,
     .backward = {{TH_OP_CONV2D_BACKWARD_WEIGHTS, {DY, IN0}, {IN1, IN2}},
                  {TH_OP_CONV2D_BACKWARD_DATA, {DY, IN1}, {IN0}}}},
    {TH_OP_CONV2D_BACKWARD_DATA, "conv2d backward data", "xx",
     .attributes = {WINDOW, &rule_output_h, &rule_output_w}, .infer = infer_backward_data,
     .flops = backward_data_flops,
     .backward = {{TH_OP_CONV2D_BACKWARD_WEIGHTS, {IN0, DY}, {IN1, IN2}},
                  {TH_OP_CONV2D, {DY, IN1}, {IN0}}}},
    {TH_OP_CONV2D_BACKWARD_WEIGHTS, "conv2d backward weights", "xx", .further_outputs = 1,
     .attributes = {WINDOW}, .flops = backward_weights_flops},

    {TH_OP_DILATED_CONV2D, "conv2d", "xxx", .optional_inputs = 1,
     .attributes = {WINDOW, RULE(DILATION_H, "dilation", WHOLE, 1, 1, MAX_EXTENT), &rule_dilation_w},
     .infer = infer_dilated, .decompose = dilated},
    {TH_OP_CONV1D, "conv1d", "xxx", .optional_inputs = 1,
     .attributes = {&rule_stride_w, &rule_padding_w, &rule_dilation_w, &rule_groups},
     .infer = infer_conv1d, .decompose = conv1d},
    {TH_OP_CONV_TRANSPOSE2D, "conv_transpose2d", "xxx", .optional_inputs = 1,
     .attributes = {WINDOW, RULE(OUTPUT_PADDING_H, "output padding", WHOLE, 0, 0, MAX_EXTENT),
                    RULE(OUTPUT_PADDING_W, "output padding", WHOLE, 0, 0, MAX_EXTENT)},
     .infer = infer_transposed, .decompose = transposed},
    {0},
};
/* clang-format on */
