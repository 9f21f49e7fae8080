/* The norms, and softmax. */
#include "families.h"

#include <float.h>
#include <inttypes.h>

static th_value over_root(const application *op, th_value x, th_value variance)
{
    const double epsilon = th_node_attribute(op->node, TH_ATTRIBUTE_EPSILON);
    return th_multiply(x, th_divide(th_number(x, 1), th_sqrt(th_shift(variance, epsilon))));
}

static th_value standardized(const application *op, th_value x, int64_t axis)
{
    const th_value centred = th_subtract(x, th_mean_over(x, axis));
    return over_root(op, centred, th_mean_over(th_multiply(centred, centred), axis));
}

/* With the weight and the bias, which are inputs 1 and 2. */
static th_value affine(const application *op, th_value x, int64_t axis)
{
    const th_value scaled = th_multiply(x, along_axis(op->in[1], axis, op->shape.rank));
    return th_add(scaled, along_axis(op->in[2], axis, op->shape.rank));
}

static th_status infer_layer_norm(const th_node *node, const th_shape *in, th_shape *out,
                                  th_error *error)
{
    uint32_t axis;
    TH_TRY(find_features(&in[0], &axis, error));
    *out = in[0];
    return need_vectors(node, in, 1, in[0].dims[axis], error);
}

static th_value layer_norm(const application *op)
{
    const int64_t axis = op->shape.rank == 3 ? 2 : 1;
    return affine(op, standardized(op, op->in[0], axis), axis);
}

static th_status infer_batch_norm(const th_node *node, const th_shape *in, th_shape *out,
                                  th_error *error)
{
    if (in[0].rank != 2)
        TH_TRY(need_rank(&in[0], 4, error));
    *out = in[0];
    out[1] = out[2] = in[1];
    return need_vectors(node, in, 1, in[0].dims[1], error);
}

static void move_average(const application *op, th_value running, th_value next)
{
    const double momentum = th_node_attribute(op->node, TH_ATTRIBUTE_MOMENTUM);
    const th_value kept = th_scale(running, 1 - momentum);
    op->assign(running, th_add_scaled(kept, th_reshape(next, -1), momentum));
}

static th_value batch_norm(const application *op)
{
    static const int64_t axes[] = {0, 2, 3};
    const uint32_t rank = op->shape.rank;
    const th_value x = op->in[0];
    if (!setting(op, TH_ATTRIBUTE_BATCH_STATISTICS)) {
        const th_value centred = th_subtract(x, along_axis(op->in[3], 1, rank));
        return affine(op, over_root(op, centred, along_axis(op->in[4], 1, rank)), 1);
    }
    const double count = (double)th_shape_count(&op->shape) / (double)op->shape.dims[1];
    const th_value mean = th_mean_listed(x, axes, rank - 1), centred = th_subtract(x, mean);
    const th_value variance = th_mean_listed(th_multiply(centred, centred), axes, rank - 1);
    move_average(op, op->in[3], mean);
    move_average(op, op->in[4], th_scale(variance, count / (count - 1)));
    return affine(op, over_root(op, centred, variance), 1);
}

static th_status infer_group_norm(const th_node *node, const th_shape *in, th_shape *out,
                                  th_error *error)
{
    const int64_t groups = node_integer(node, TH_ATTRIBUTE_GROUPS);
    if (in[0].rank < 2 || in[0].dims[1] % groups)
        return th_fail(error, TH_INVALID, "%" PRId64 " groups do not divide the channels of %s",
                       groups, shape_text(&in[0]).text);
    *out = in[0];
    return need_vectors(node, in, 1, in[0].dims[1], error);
}

static th_value group_norm(const application *op)
{
    const th_value groups =
        th_reshape(op->in[0], op->shape.dims[0], setting(op, TH_ATTRIBUTE_GROUPS), -1);
    return affine(op, th_reshape_to(standardized(op, groups, 2), op->shape), 1);
}

static th_status infer_rms_norm(const th_node *node, const th_shape *in, th_shape *out,
                                th_error *error)
{
    *out = in[0];
    return in[0].rank ? need_vectors(node, in, 1, in[0].dims[in[0].rank - 1], error)
                      : need_rank(&in[0], 2, error);
}

static th_value rms_norm(const application *op)
{
    const th_value x = op->in[0];
    return th_multiply(over_root(op, x, th_mean_over(th_multiply(x, x), -1)), op->in[1]);
}

/* A row that has any finite score sums to at least 1. */
th_value softmax_along(th_value x, int64_t axis, bool allows_none)
{
    th_value highest = th_max_over(th_detach(x), axis);
    if (allows_none)
        highest = th_maximum(highest, th_number(x, -FLT_MAX));
    const th_value powers = th_exp(th_subtract(x, highest)), sum = th_sum_over(powers, axis);
    return th_divide(powers, allows_none ? th_select(sum, sum, th_number(x, 1)) : sum);
}

static th_value softmax(const application *op)
{
    return softmax_along(op->in[0], setting(op, TH_ATTRIBUTE_AXIS), false);
}

static th_value log_softmax(const application *op)
{
    const int64_t axis = setting(op, TH_ATTRIBUTE_AXIS);
    const th_value lowered = th_subtract(op->in[0], th_max_over(th_detach(op->in[0]), axis));
    return th_subtract(lowered, th_log(th_sum_over(th_exp(lowered), axis)));
}

static const attribute_rule rule_epsilon = {
    TH_ATTRIBUTE_EPSILON, "epsilon", REAL, 1e-5, 0, FLT_MAX};
static const attribute_rule rule_momentum = {TH_ATTRIBUTE_MOMENTUM, "momentum", REAL, 0.1, 0, 1};
static const attribute_rule rule_statistics = {
    TH_ATTRIBUTE_BATCH_STATISTICS, "mode", WHOLE, 0, 0, 1};

/* clang-format off */
const operation normalization_operations[] = {
    {TH_OP_BATCH_NORM, "batch_norm", "xxxbb", .further_outputs = 2,
     .attributes = {&rule_epsilon, &rule_momentum, &rule_statistics,
                    RULE(FROZEN, "frozen flag", WHOLE, 0, 0, 1)},
     .infer = infer_batch_norm, .decompose = batch_norm,
     .backward = {{TH_OP_BATCH_NORM_BACKWARD, {DY, IN0, IN1, OUT1, OUT2}, {IN0, IN1, IN2}}}},
    {TH_OP_BATCH_NORM_BACKWARD, "batch_norm backward", "xxxxx", .further_outputs = 2,
     .attributes = {&rule_epsilon, &rule_momentum, &rule_statistics}},
    {TH_OP_LAYER_NORM, "layer_norm", "xxx", .attributes = {&rule_epsilon},
     .infer = infer_layer_norm, .decompose = layer_norm,
     .backward = {{TH_OP_LAYER_NORM_BACKWARD, {DY, IN0, IN1}, {IN0, IN1, IN2}}}},
    {TH_OP_LAYER_NORM_BACKWARD, "layer_norm backward", "xxx", .further_outputs = 2,
     .attributes = {&rule_epsilon}},
    {TH_OP_GROUP_NORM, "group_norm", "xxx", .attributes = {&rule_groups, &rule_epsilon},
     .infer = infer_group_norm, .decompose = group_norm},
    {TH_OP_RMS_NORM, "rms_norm", "xx", .attributes = {&rule_epsilon}, .infer = infer_rms_norm,
     .decompose = rms_norm, .backward = {{TH_OP_RMS_NORM_BACKWARD, {DY, IN0, IN1}, {IN0, IN1}}}},
    {TH_OP_RMS_NORM_BACKWARD, "rms_norm backward", "xxx", .further_outputs = 1,
     .attributes = {&rule_epsilon}},
    {TH_OP_SOFTMAX, "softmax", "x", .attributes = {&rule_last_axis}, .infer = infer_elementwise,
     .decompose = softmax, .backward = {{TH_OP_SOFTMAX_BACKWARD, {DY, OUT0}, {IN0}}}},
    {TH_OP_SOFTMAX_BACKWARD, "softmax backward", "xx", .attributes = {&rule_last_axis}},
    {TH_OP_LOG_SOFTMAX, "log_softmax", "x", .attributes = {&rule_last_axis},
     .decompose = log_softmax},
    {0},
};
/* clang-format on */
