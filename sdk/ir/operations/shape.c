/* Operations that change a tensor's shape, and compute nothing. */
#include "families.h"

#include <inttypes.h>
#include <string.h>

static th_status infer_reshape(const th_node *node, const th_shape *in, th_shape *out,
                               th_error *error)
{
    const th_shape asked = node_list(node, TH_ATTRIBUTE_DIMS);
    int64_t left = th_shape_count(&in[0]), *open = NULL;
    *out = asked;
    for (int64_t *length = out->dims; length < out->dims + out->rank && left; length++)
        if (*length == -1 && !open)
            open = length;
        else
            left = *length > 0 && left % *length == 0 ? left / *length : 0;
    if (open)
        *open = left;
    if (open ? left > 0 : left == 1)
        return TH_OK;
    return th_fail(error, TH_INVALID, "%s cannot take the shape %s", shape_text(&in[0]).text,
                   shape_text(&asked).text);
}

static void reshape(const plain_call *op)
{
    memcpy(op->out, op->in[0], (size_t)th_shape_bytes(call_output(op)));
}

static th_value reshape_gradient(const application *op, th_value dy, int input)
{
    return th_reshape_to(dy, op->shapes[input]);
}

static th_status infer_permute(const th_node *node, const th_shape *in, th_shape *out,
                               th_error *error)
{
    const th_shape axes = node_list(node, TH_ATTRIBUTE_AXES);
    *out = in[0];
    for (uint32_t axis = 0; axis < axes.rank; axis++)
        out->dims[axis] = in[0].dims[axes.dims[axis]];
    return axes.rank == in[0].rank ? TH_OK
                                   : th_fail(error, TH_INVALID, "needs all the axes of %s, not %s",
                                             shape_text(&in[0]).text, shape_text(&axes).text);
}

static void permute(const plain_call *op)
{
    const th_shape axes = node_list(op->node, TH_ATTRIBUTE_AXES), *x = call_input(op, 0);
    for (int64_t i = 0, count = th_shape_count(x); i < count; i++) {
        int64_t from = 0, rest = i;
        for (uint32_t axis = axes.rank; axis-- > 0;) {
            const uint32_t source = (uint32_t)axes.dims[axis];
            from += rest % x->dims[source] * shape_span(x, source + 1, x->rank);
            rest /= x->dims[source];
        }
        op->out[i] = op->in[0][from];
    }
}

static th_value permute_gradient(const application *op, th_value dy, int input)
{
    (void)input;
    const th_shape axes = node_list(op->node, TH_ATTRIBUTE_AXES);
    int64_t back[TH_MAX_RANK];
    for (uint32_t axis = 0; axis < axes.rank; axis++)
        back[axes.dims[axis]] = axis;
    return th_unary_listed(TH_OP_PERMUTE, dy, TH_ATTRIBUTE_AXES, back, axes.rank);
}

static th_status infer_expand(const th_node *node, const th_shape *in, th_shape *out,
                              th_error *error)
{
    const th_shape asked = node_list(node, TH_ATTRIBUTE_DIMS);
    if (shape_broadcast(&asked, &in[0], out) && shape_equal(out, &asked))
        return TH_OK;
    return th_fail(error, TH_INVALID, "cannot broadcast %s to %s", shape_text(&in[0]).text,
                   shape_text(&asked).text);
}

static void expand(const plain_call *op)
{
    for (int64_t i = 0, count = th_shape_count(call_output(op)); i < count; i++)
        op->out[i] = op->in[0][broadcast_index(call_input(op, 0), call_output(op), i)];
}

static th_value expand_gradient(const application *op, th_value dy, int input)
{
    (void)op, (void)input;
    return dy;
}

/* A slice takes `part` elements of `whole`, and a pad puts them there. */
typedef struct stretch {
    int64_t axis, start, step, part, whole;
} stretch;

static stretch stretch_of(const th_node *node, const th_shape *x)
{
    const int64_t axis = node_integer(node, TH_ATTRIBUTE_AXIS);
    const int64_t start = node_integer(node, TH_ATTRIBUTE_START);
    const int64_t length = node_integer(node, TH_ATTRIBUTE_LENGTH);
    return node->operation == TH_OP_PAD
               ? (stretch){axis, start, 1, x->dims[axis], length}
               : (stretch){axis, start, node_integer(node, TH_ATTRIBUTE_STEP), length,
                           x->dims[axis]};
}

static th_status infer_stretch(const th_node *node, const th_shape *in, th_shape *out,
                               th_error *error)
{
    const stretch at = stretch_of(node, &in[0]);
    const int64_t last = at.start + (at.part - 1) * at.step;
    *out = in[0];
    out->dims[at.axis] = node_integer(node, TH_ATTRIBUTE_LENGTH);
    return last < at.whole ? TH_OK
                           : th_fail(error, TH_INVALID,
                                     "it reaches element %" PRId64 " of an axis that has %" PRId64,
                                     last, at.whole);
}

static void slice_or_pad(const plain_call *op)
{
    const th_shape *x = call_input(op, 0), *y = call_output(op);
    const stretch at = stretch_of(op->node, x);
    const bool pads = op->node->operation == TH_OP_PAD;
    const int64_t inner = shape_span(x, (uint32_t)at.axis + 1, x->rank);
    const float padding = (float)th_node_attribute(op->node, TH_ATTRIBUTE_VALUE);
    for (int64_t i = 0, count = th_shape_count(y); pads && i < count; i++)
        op->out[i] = padding;
    for (int64_t i = 0, count = th_shape_count(pads ? x : y); i < count; i++) {
        const int64_t line = i / inner;
        const int64_t in_whole =
            (line / at.part * at.whole + at.start + line % at.part * at.step) * inner + i % inner;
        op->out[pads ? in_whole : i] = op->in[0][pads ? i : in_whole];
    }
}

/* Puts step - 1 zeros between neighbours along the axis. */
static th_value spread_out(th_value x, int64_t axis, int64_t step)
{
    th_shape shape = th_shape_of(x);
    const int64_t length = shape.dims[axis];
    x = th_reshape(x, shape_span(&shape, 0, (uint32_t)axis + 1), 1, -1);
    shape.dims[axis] *= step;
    x = th_reshape_to(th_pad(x, 1, 0, step - 1, 0), shape);
    return th_narrow(x, axis, 0, (length - 1) * step + 1);
}

static th_value slice_gradient(const application *op, th_value dy, int input)
{
    const stretch at = stretch_of(op->node, &op->shapes[input]);
    if (at.step > 1 && at.part > 1)
        dy = spread_out(dy, at.axis, at.step);
    return th_pad(dy, at.axis, at.start, at.whole - at.start - th_dim(dy, (uint32_t)at.axis), 0);
}

static th_value pad_gradient(const application *op, th_value dy, int input)
{
    const stretch at = stretch_of(op->node, &op->shapes[input]);
    return th_narrow(dy, at.axis, at.start, at.part);
}

static th_status infer_concat(const th_node *node, const th_shape *in, th_shape *out,
                              th_error *error)
{
    const int64_t axis = node_integer(node, TH_ATTRIBUTE_AXIS);
    *out = in[0];
    out->dims[axis] = in[1].dims[axis];
    if (!shape_equal(out, &in[1]))
        return th_fail(error, TH_INVALID, "the shapes %s and %s differ in more than axis %" PRId64,
                       shape_text(&in[0]).text, shape_text(&in[1]).text, axis);
    out->dims[axis] += in[0].dims[axis];
    return TH_OK;
}

static th_value concat(const application *op)
{
    const int64_t axis = setting(op, TH_ATTRIBUTE_AXIS);
    const th_value first = th_pad(op->in[0], axis, 0, op->shapes[1].dims[axis], 0);
    return th_add(first, th_pad(op->in[1], axis, op->shapes[0].dims[axis], 0, 0));
}

static th_status infer_flatten(const th_node *node, const th_shape *in, th_shape *out,
                               th_error *error)
{
    (void)node;
    *out = (th_shape){TH_FLOAT32, 2, {in[0].dims[0], shape_span(&in[0], 1, in[0].rank)}};
    return in[0].rank ? TH_OK : need_rank(&in[0], 2, error);
}

static th_value flatten(const application *op)
{
    return th_reshape_to(op->in[0], op->shape);
}

th_value along_axis(th_value vector, int64_t axis, uint32_t rank)
{
    const int64_t dims[TH_MAX_RANK] = {-1, 1, 1, 1, 1, 1};
    return th_unary_listed(TH_OP_RESHAPE, vector, TH_ATTRIBUTE_DIMS, dims, rank - (uint32_t)axis);
}

static const attribute_rule rule_channels = {TH_ATTRIBUTE_AXIS, "axis", AXIS, 1, 0, 0};

/* clang-format off */
const operation shape_operations[] = {
    {TH_OP_RESHAPE, "reshape", "n", .flags = DROPS_IF_SAME, .attributes = {&rule_dims},
     .infer = infer_reshape, .gradient = reshape_gradient, .evaluate = reshape},
    {TH_OP_PERMUTE, "permute", "n", .attributes = {RULE(AXES, "axis", AXIS_LIST, 0, 0, 0)},
     .infer = infer_permute, .gradient = permute_gradient, .evaluate = permute},
    {TH_OP_EXPAND, "expand", "n", .flags = DROPS_IF_SAME, .attributes = {&rule_dims},
     .infer = infer_expand, .gradient = expand_gradient, .evaluate = expand},
    {TH_OP_SLICE, "slice", "n", .flags = DROPS_IF_SAME,
     .attributes = {&rule_last_axis, &rule_start, &rule_length,
                    RULE(STEP, "step", WHOLE, 1, 1, MAX_DIMENSION)},
     .infer = infer_stretch, .gradient = slice_gradient, .evaluate = slice_or_pad},
    {TH_OP_PAD, "pad", "n", .flags = DROPS_IF_SAME,
     .attributes = {&rule_last_axis, &rule_start, &rule_length, &rule_value},
     .infer = infer_stretch, .gradient = pad_gradient, .evaluate = slice_or_pad},

    {TH_OP_CONCAT, "concat", "nn", .attributes = {&rule_channels}, .infer = infer_concat,
     .decompose = concat, .backward = {{TH_OP_CONCAT_BACKWARD, {DY}, {IN0, IN1}}}},
    {TH_OP_CONCAT_BACKWARD, "concat backward", "x", .further_outputs = 1},
    {TH_OP_FLATTEN, "flatten", "x", .infer = infer_flatten, .decompose = flatten,
     .backward = {{TH_OP_FLATTEN_BACKWARD, {DY}, {IN0}}}},
    {TH_OP_FLATTEN_BACKWARD, "flatten backward", .inputs = "x"},
    {0},
};
/* clang-format on */
