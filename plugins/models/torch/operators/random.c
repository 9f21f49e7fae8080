/* Dropout, and random numbers, which are made of its draws. */
#include "operators.h"

#define UNIFORM_BITS 20

static th_value ones_kept(call *op, th_shape shape, double probability)
{
    const th_value kept = th_dropout(filled(op->graph, shape, 1), 1 - probability);
    return th_greater(kept, th_number(kept, 0));
}

static th_value dropout(call *op)
{
    const double probability = is_training(op, "train") ? number(op, "p", 0.5) : 0;
    if (!is_named(op, "feature_dropout"))
        return th_dropout(op->x, probability);
    th_shape channels = op->shape;
    for (uint32_t axis = 2; axis < channels.rank; axis++)
        channels.dims[axis] = 1;
    return th_multiply(op->x, th_dropout(filled(op->graph, channels, 1), probability));
}

static th_value uniform(call *op)
{
    th_value sum = th_constant(op->graph, 0);
    for (int bit = 0; bit < UNIFORM_BITS; bit++)
        sum = th_scale(th_add(ones_kept(op, op->shape, 0.5), sum), 0.5);
    const double from = number(op, "from", 0);
    return th_shift(th_scale(sum, number(op, "to", 1) - from), from);
}

static th_value bernoulli(call *op)
{
    const bool has_own_odds =
        *tensor_name(argument(op->node, "p")) || (!op->is_in_place && !argument(op->node, "p"));
    if (has_own_odds) {
        const th_value odds = operand(op, argument(op->node, "p") ? "p" : "self");
        return th_greater(odds, uniform(op));
    }
    op->keep = number(op, "p", 0.5);
    op->scale = 1;
    return ones_kept(op, op->shape, op->keep);
}

/* clang-format off */
const operator_row random_operators[] = {
    {"dropout native_dropout feature_dropout", .describe = dropout},
    {"bernoulli", .describe = bernoulli, .flags = TAKES_NO_VALUE | IS_RANDOM},
    {"rand rand_like uniform", .describe = uniform, .flags = TAKES_NO_VALUE | IS_RANDOM},
    {0},
};
/* clang-format on */
