/* Pooling and upsampling. */
#include "families.h"

static th_status infer_pool2d(const th_node *node, const th_shape *in, th_shape *out,
                              th_error *error)
{
    TH_TRY(need_rank(&in[0], 4, error));
    int64_t window[2];
    for (int axis = 0; axis < 2; axis++) {
        window[axis] = node_integer(node, TH_ATTRIBUTE_KERNEL_H + axis);
        if (2 * node_integer(node, TH_ATTRIBUTE_PADDING_H + axis) > window[axis])
            return th_fail(error, TH_INVALID, "the padding must be at most half the window");
    }
    *out = in[0];
    return slide_window(node, window, out, error);
}

static th_status infer_resized(const th_node *node, const th_shape *in, th_shape *out,
                               th_error *error)
{
    *out = in[0];
    for (int axis = 0; axis < 2; axis++)
        out->dims[2 + axis] = node_integer(node, TH_ATTRIBUTE_OUTPUT_H + axis);
    return need_rank(&in[0], 4, error);
}

/* [from, to]: each column averages the positions in its bin. */
static th_value averaging_matrix(th_graph *graph, int64_t from, int64_t to)
{
    const th_value position = th_scale(th_reshape(th_arange(graph, from), from, 1), (double)to);
    const th_value bin = th_scale(th_arange(graph, to), (double)from);
    const th_value has_begun = th_greater(th_shift(position, (double)to), bin);
    const th_value inside =
        th_multiply(has_begun, th_greater(th_shift(bin, (double)from), position));
    return th_divide(inside, th_sum_over(inside, 0));
}

static th_value adaptive_pool(const application *op)
{
    if (op->shape.dims[2] == 1 && op->shape.dims[3] == 1)
        return th_mean_over(op->in[0], 2, 3);
    th_value x = op->in[0];
    for (int axis = 3; axis >= 2; axis--) {
        const th_value shares =
            averaging_matrix(op->graph, op->shapes[0].dims[axis], op->shape.dims[axis]);
        x = th_transpose(th_matmul(x, shares), 2, 3);
    }
    return x;
}

/* The rows or columns of images at these positions. */
static th_value lines_at(th_value x, int axis, th_value positions)
{
    return th_gather(x, axis, th_reshape(positions, 1, 1, axis == 2 ? -1 : 1, axis == 2 ? 1 : -1));
}

static th_value nearest(const application *op)
{
    const int64_t *from = op->shapes[0].dims, *to = op->shape.dims;
    th_value x = op->in[0];
    if (to[2] % from[2] == 0 && to[3] % from[3] == 0) {
        x = th_reshape(x, from[0], from[1], from[2], 1, from[3], 1);
        x = th_expand(x, from[0], from[1], from[2], to[2] / from[2], from[3], to[3] / from[3]);
        return th_reshape_to(x, op->shape);
    }
    for (int axis = 3; axis >= 2; axis--) {
        const th_value source = th_floor(
            th_scale(th_arange(op->graph, to[axis]), (double)from[axis] / (double)to[axis]));
        x = lines_at(x, axis, th_minimum(source, th_number(x, (double)from[axis] - 1)));
    }
    return x;
}

/* Where each of `to` positions lies among `from`. */
static th_value sources_of(const application *op, double from, double to)
{
    const th_value position = th_arange(op->graph, (int64_t)to);
    if (setting(op, TH_ATTRIBUTE_ALIGN_CORNERS))
        return th_scale(position, to > 1 ? (from - 1) / (to - 1) : 0);
    const th_value source = th_shift(th_scale(th_shift(position, 0.5), from / to), -0.5);
    return th_maximum(source, th_number(source, 0));
}

static th_value bilinear(const application *op)
{
    th_value x = op->in[0];
    for (int axis = 3; axis >= 2; axis--) {
        const double from = (double)op->shapes[0].dims[axis];
        const th_value source = sources_of(op, from, (double)op->shape.dims[axis]);
        const th_value last = th_number(x, from - 1), before = th_minimum(th_floor(source), last);
        const th_value share = along_axis(th_subtract(source, before), axis, 4);
        const th_value first = lines_at(x, axis, before);
        const th_value second = lines_at(x, axis, th_minimum(th_shift(before, 1), last));
        x = th_add(first, th_multiply(th_subtract(second, first), share));
    }
    return x;
}

static const attribute_rule rule_kernel_h = {
    TH_ATTRIBUTE_KERNEL_H, "kernel", WHOLE, 1, 1, MAX_EXTENT};
static const attribute_rule rule_kernel_w = {
    TH_ATTRIBUTE_KERNEL_W, "kernel", WHOLE, 1, 1, MAX_EXTENT};
static const attribute_rule rule_ceil_mode = {TH_ATTRIBUTE_CEIL_MODE, "ceil mode", WHOLE, 0, 0, 1};

/* clang-format off */
#define WINDOW &rule_kernel_h, &rule_kernel_w, &rule_stride_h, &rule_stride_w, &rule_padding_h, \
               &rule_padding_w
#define SIZE &rule_output_h, &rule_output_w

const operation pooling_operations[] = {
    {TH_OP_MAX_POOL2D, "max_pool2d", "x", .attributes = {WINDOW, &rule_ceil_mode},
     .infer = infer_pool2d, .backward = {{TH_OP_MAX_POOL2D_BACKWARD, {DY, IN0}, {IN0}}}},
    {TH_OP_MAX_POOL2D_BACKWARD, "max_pool2d backward", "xx",
     .attributes = {WINDOW, &rule_ceil_mode}},
    {TH_OP_AVG_POOL2D, "avg_pool2d", "x", .attributes = {WINDOW}, .infer = infer_pool2d,
     .backward = {{TH_OP_AVG_POOL2D_BACKWARD, {DY}, {IN0}}}},
    {TH_OP_AVG_POOL2D_BACKWARD, "avg_pool2d backward", "x", .attributes = {WINDOW}},

    {TH_OP_ADAPTIVE_AVG_POOL2D, "adaptive_avg_pool2d", "x", .attributes = {SIZE},
     .infer = infer_resized, .decompose = adaptive_pool,
     .backward = {{TH_OP_ADAPTIVE_AVG_POOL2D_BACKWARD, {DY}, {IN0}}}},
    {TH_OP_ADAPTIVE_AVG_POOL2D_BACKWARD, "adaptive_avg_pool2d backward", "x", .attributes = {SIZE}},
    {TH_OP_UPSAMPLE_NEAREST2D, "upsample_nearest2d", "x", .attributes = {SIZE},
     .infer = infer_resized, .decompose = nearest},
    {TH_OP_UPSAMPLE_BILINEAR2D, "upsample_bilinear2d", "x",
     .attributes = {SIZE, RULE(ALIGN_CORNERS, "align corners", WHOLE, 0, 0, 1)},
     .infer = infer_resized, .decompose = bilinear},
    {0},
};
/* clang-format on */
