/* The norms. */
#include "operators.h"

#include <float.h>

/* A weight or a bias as a vector, or what stands for none. */
static th_value vector_or(call *op, const char *name, int64_t length, double absent)
{
    const th_value given = optional(op, name);
    return given.graph ? th_reshape(given, length)
                       : th_expand(th_constant(op->graph, absent), length);
}

static th_value with_affine(call *op, uint32_t code, th_value x, int64_t length,
                            const th_attribute *attributes, uint32_t count)
{
    const th_value inputs[] = {x, vector_or(op, "weight", length, 1),
                               vector_or(op, "bias", length, 0)};
    return th_reshape_to(op->graph->apply(op->graph, code, inputs, 3, attributes, count),
                         op->shape);
}

/* Without running statistics it takes the batch's in both modes. */
static th_value by_batch_alone(call *op, th_value x)
{
    const int64_t channels = th_dim(x, 1);
    x = th_reshape(x, th_dim(x, 0), channels, -1);
    const th_value centred = th_subtract(x, th_mean_over(x, 0, 2));
    const th_value deviation =
        th_sqrt(th_shift(th_mean_over(squared(centred), 0, 2), number(op, "eps", 1e-5)));
    const th_value y = th_multiply(
        centred, th_divide(along(vector_or(op, "weight", channels, 1), 1, 3), deviation));
    return th_add(y, along(vector_or(op, "bias", channels, 0), 1, 3));
}

static th_value batch_norm(call *op)
{
    const int64_t channels = th_dim(op->x, 1);
    if (!argument(op->node, "running_mean"))
        return th_reshape_to(by_batch_alone(op, op->x), op->shape);
    const bool is_plain = op->from.rank == 2 || op->from.rank == 4;
    const bool follows_batches = flag(op, "training", false) || op->in->shared->turns_training_on;
    const th_value x = is_plain ? op->x : th_reshape(op->x, op->from.dims[0], channels, 1, -1);
    const th_value weight = vector_or(op, "weight", channels, 1),
                   bias = vector_or(op, "bias", channels, 0);
    const th_value inputs[] = {x, weight, bias, operand(op, "running_mean"),
                               operand(op, "running_var")};
    const th_attribute attributes[] = {{TH_ATTRIBUTE_EPSILON, number(op, "eps", 1e-5)},
                                       {TH_ATTRIBUTE_MOMENTUM, number(op, "momentum", 0.1)},
                                       {TH_ATTRIBUTE_FROZEN, !follows_batches}};
    return th_reshape_to(op->graph->apply(op->graph, TH_OP_BATCH_NORM, inputs, 5, attributes, 3),
                         op->shape);
}

/* x as rows or sequences of what is normalised. */
static th_value as_rows(call *op)
{
    const int64_t first =
        axis_among(op, -(int64_t)number_list(op, "normalized_shape").count, op->from.rank);
    const int64_t width = count_between(&op->from, first, op->from.rank);
    return first < 2 ? th_reshape(op->x, -1, width)
                     : th_reshape(op->x, op->from.dims[0], -1, width);
}

static th_value layer_norm(call *op)
{
    const th_value x = as_rows(op);
    const th_attribute epsilon = {TH_ATTRIBUTE_EPSILON, number(op, "eps", 1e-5)};
    return with_affine(op, TH_OP_LAYER_NORM, x, th_last_dim(x), &epsilon, 1);
}

static th_value rms_norm(call *op)
{
    const th_value x = as_rows(op), inputs[] = {x, vector_or(op, "weight", th_last_dim(x), 1)};
    const th_attribute epsilon = {TH_ATTRIBUTE_EPSILON, number(op, "eps", FLT_EPSILON)};
    return th_reshape_to(op->graph->apply(op->graph, TH_OP_RMS_NORM, inputs, 2, &epsilon, 1),
                         op->shape);
}

/* An instance norm has a group for each channel. */
static th_value group_norm(call *op)
{
    const int64_t channels = th_dim(op->x, 1);
    if (argument(op->node, "running_mean"))
        return refuse(op, "trainhost has it only without running statistics");
    const th_attribute attributes[] = {
        {TH_ATTRIBUTE_GROUPS,
         (double)integer(op, argument(op->node, "group") ? "group" : "num_groups", channels)},
        {TH_ATTRIBUTE_EPSILON, number(op, "eps", 1e-5)}};
    return with_affine(op, TH_OP_GROUP_NORM, op->x, channels, attributes, 2);
}

/* clang-format off */
const operator_row norm_operators[] = {
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
     "_native_batch_norm_legit_no_training", .describe = batch_norm},
    {"layer_norm native_layer_norm", .describe = layer_norm},
    {"rms_norm", .describe = rms_norm},
    {"group_norm native_group_norm instance_norm", .describe = group_norm},
    {0},
};
/* clang-format on */
