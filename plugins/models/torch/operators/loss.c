/* Losses, for a module that returns its own. */
#include "operators.h"

enum reduction {
    NONE,
    MEAN,
    SUM
};

/* `count` is what a mean is over. With none it is 0, as our tasks have it. */
static th_value reduce_over(call *op, th_value losses, th_value count)
{
    const int64_t how = integer(op, "reduction", MEAN);
    if (how == NONE)
        return th_reshape_to(losses, op->shape);
    return how == SUM ? th_sum(losses)
                      : th_divide(th_sum(losses), th_select(count, count, th_number(count, 1)));
}

static th_value reduce(call *op, th_value losses)
{
    const th_shape shape = th_shape_of(losses);
    return reduce_over(op, losses, th_number(losses, (double)th_shape_count(&shape)));
}

static th_value cross_entropy(call *op)
{
    const int64_t axis = op->from.rank > 1;
    const double smoothing = number(op, "label_smoothing", 0);
    const th_value target = operand(op, "target"), weight = optional(op, "weight"),
                   zero = th_number(op->x, 0);
    th_value each =
        negated(is_named(op, "cross_entropy_loss") ? th_log_softmax(op->x, axis) : op->x);
    each = weight.graph ? th_multiply(each, along(weight, axis, op->from.rank)) : each;
    if (th_shape_of(target).rank == op->from.rank) {
        const th_value shares =
            th_shift(th_scale(target, 1 - smoothing), smoothing / (double)op->from.dims[axis]);
        return reduce(op, th_sum_over(th_multiply(each, shares), axis));
    }
    th_shape rows = op->from;
    rows.dims[axis] = 1;
    const th_value given = th_reshape_to(target, rows);
    const th_value is_ignored =
        th_equal(given, th_number(zero, (double)integer(op, "ignore_index", -100)));
    const th_value classes = th_select(is_ignored, zero, given);
    const th_value own = th_scale(th_gather(each, axis, classes), 1 - smoothing);
    const th_value counts =
        weight.graph ? th_reshape_to(picked(weight, 0, classes), rows) : th_number(zero, 1);
    const th_value losses =
        th_select(is_ignored, zero, th_add_scaled(own, th_mean_over(each, axis), smoothing));
    return reduce_over(op, losses, th_sum(th_select(is_ignored, zero, counts)));
}

static th_value difference(call *op)
{
    return th_subtract(op->x, operand(op, "target"));
}

/* Huber's loss is the smooth L1 loss times its width. */
static th_value smooth_l1(call *op)
{
    const bool is_huber = is_named(op, "huber_loss");
    const double width = number(op, is_huber ? "delta" : "beta", 1);
    const th_value size = th_abs(difference(op));
    if (width == 0)
        return reduce(op, size);
    const th_value near = th_scale(squared(size), 0.5 / width), far = th_shift(size, -width / 2);
    return reduce(op, th_scale(th_select(th_greater(th_number(size, width), size), near, far),
                               is_huber ? width : 1));
}

/* PyTorch holds the logarithms above -100. */
static th_value bounded_log(th_value x)
{
    const th_value is_none = is_zero(x);
    return th_select(is_none, th_number(x, -100), th_log(th_select(is_none, th_number(x, 1), x)));
}

static th_value binary_cross_entropy(call *op)
{
    const bool has_logits = strstr(op->name, "logits");
    const th_value x = op->x, target = operand(op, "target"), weight = optional(op, "weight"),
                   of_ones = optional(op, "pos_weight");
    const th_value if_one = has_logits ? th_softplus(negated(x)) : negated(bounded_log(x));
    const th_value if_zero =
        has_logits ? th_softplus(x) : negated(bounded_log(th_shift(negated(x), 1)));
    const th_value ones =
        th_multiply(if_one, of_ones.graph ? th_multiply(target, of_ones) : target);
    const th_value losses = th_add(ones, th_multiply(if_zero, th_shift(negated(target), 1)));
    return reduce(op, weight.graph ? th_multiply(losses, weight) : losses);
}

static th_value kl_divergence(call *op)
{
    const th_value target = operand(op, "target");
    if (flag(op, "log_target", false))
        return reduce(op, th_multiply(th_exp(target), th_subtract(target, op->x)));
    return reduce(op, th_multiply(target, th_subtract(bounded_log(target), op->x)));
}

static th_value by_distance(call *op)
{
    return reduce(op, is_named(op, "l1_loss") ? th_abs(difference(op)) : squared(difference(op)));
}

/* clang-format off */
const operator_row loss_operators[] = {
    {"cross_entropy_loss nll_loss nll_loss_nd nll_loss2d nll_loss_forward",
     .describe = cross_entropy},
    {"mse_loss l1_loss", .describe = by_distance},
    {"smooth_l1_loss huber_loss", .describe = smooth_l1},
    {"binary_cross_entropy binary_cross_entropy_with_logits", .describe = binary_cross_entropy},
    {"kl_div", .describe = kl_divergence},
    {0},
};
/* clang-format on */
