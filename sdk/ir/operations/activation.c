/* Activations, and dropout. */
#include "families.h"

#include <float.h>

static th_value is_positive(th_value x)
{
    return th_greater(x, th_number(x, 0));
}

static th_value relu(const application *op)
{
    const th_value x = op->in[0], zero = th_number(x, 0);
    return th_select(at_most(x, zero), zero, x);
}

static th_value leaky_relu(const application *op)
{
    const th_value x = op->in[0],
                   below = th_scale(x, th_node_attribute(op->node, TH_ATTRIBUTE_SCALE));
    return th_select(is_positive(x), x, below);
}

/* In the next three no exponential overflows, since its gradient would be 0 times infinity. */
static th_value elu(const application *op)
{
    const th_value x = op->in[0], above = is_positive(x);
    const th_value below = th_shift(th_exp(th_select(above, th_number(x, 0), x)), -1);
    return th_select(above, x, th_scale(below, th_node_attribute(op->node, TH_ATTRIBUTE_SCALE)));
}

static th_value softplus(const application *op)
{
    const th_value x = op->in[0], is_linear = th_greater(x, th_number(x, 20));
    return th_select(is_linear, x, th_log1p(th_exp(th_select(is_linear, th_number(x, 0), x))));
}

static th_value sigmoid(const application *op)
{
    const th_value x = op->in[0], above = is_positive(x);
    const th_value small = th_exp(th_select(above, negated(x), x));
    const th_value numerator = th_select(above, th_number(x, 1), small);
    return th_divide(numerator, th_shift(small, 1));
}

static th_value silu(const application *op)
{
    return th_multiply(op->in[0], th_sigmoid(op->in[0]));
}

/* x (1 + s) / 2 */
static th_value gated_by(th_value x, th_value s)
{
    return th_scale(th_multiply(x, th_shift(s, 1)), 0.5);
}

static th_value gelu(const application *op)
{
    return gated_by(op->in[0], th_erf(th_scale(op->in[0], M_SQRT1_2)));
}

static th_value gelu_tanh(const application *op)
{
    const th_value x = op->in[0], cube = th_multiply(th_multiply(x, x), x);
    return gated_by(x, th_tanh(th_scale(th_add_scaled(x, cube, 0.044715), sqrt(2 / M_PI))));
}

static th_value hardtanh(const application *op)
{
    const th_value x = op->in[0];
    const th_value lowest = th_number(x, th_node_attribute(op->node, TH_ATTRIBUTE_LOWEST));
    const th_value highest = th_number(x, th_node_attribute(op->node, TH_ATTRIBUTE_HIGHEST));
    const th_value capped = th_select(at_most(highest, x), highest, x);
    return th_select(at_most(x, lowest), lowest, capped);
}

static th_value hardsigmoid(const application *op)
{
    const th_value six = th_number(op->in[0], 6);
    return th_divide(th_shift(th_hardtanh(op->in[0], -3, 3), 3), six);
}

static th_value hardswish(const application *op)
{
    return th_multiply(op->in[0], th_hardsigmoid(op->in[0]));
}

/* Backends draw for each index of the first dimension, so that must count the samples. */
static bool has_samples_first(const application *op)
{
    const th_shape *x = &op->shape;
    return x->rank >= 2 && x->rank <= 4 && (x->dims[0] == op->samples || x->dims[0] == 1);
}

static th_value dropout_by_sample(const application *op)
{
    const int64_t rows = th_shape_count(&op->shape) % op->samples ? 1 : op->samples;
    const double probability = th_node_attribute(op->node, TH_ATTRIBUTE_PROBABILITY);
    return th_reshape_to(th_dropout(th_reshape(op->in[0], rows, -1), probability), op->shape);
}

static th_value stochastic_depth(const application *op)
{
    const th_value x = op->in[0], ones = th_expand(th_number(x, 1), th_dim(x, 0), 1);
    const th_value factors =
        th_dropout(ones, th_node_attribute(op->node, TH_ATTRIBUTE_PROBABILITY));
    return th_multiply(x, along_axis(factors, 0, op->shape.rank));
}

const attribute_rule rule_stream = {TH_ATTRIBUTE_RANDOM_STREAM, "stream", WHOLE, 0, 0, INFINITY};

/* clang-format off */
/* One that a backend may claim, and its backward operation, which reads x or y. */
#define FUSED(code, function, saved)                                                               \
    {TH_OP_##code, #function, "x", .infer = infer_elementwise, .decompose = (function),            \
     .backward = {{TH_OP_##code##_BACKWARD, {DY, saved}, {IN0}}}},                                 \
    {TH_OP_##code##_BACKWARD, #function " backward", .inputs = "xx"}

const operation activation_operations[] = {
    FUSED(RELU, relu, OUT0),
    FUSED(GELU, gelu, IN0),
    FUSED(SILU, silu, IN0),
    FUSED(SIGMOID, sigmoid, IN0),
    FUSED(GELU_TANH, gelu_tanh, IN0),
    FUSED(HARDSIGMOID, hardsigmoid, IN0),
    FUSED(HARDSWISH, hardswish, IN0),
    {TH_OP_LEAKY_RELU, "leaky_relu", "x", .decompose = leaky_relu,
     .attributes = {RULE(SCALE, "slope", REAL, 0.01, -FLT_MAX, FLT_MAX)}},
    {TH_OP_ELU, "elu", "x", .decompose = elu,
     .attributes = {RULE(SCALE, "alpha", REAL, 1, -FLT_MAX, FLT_MAX)}},
    {TH_OP_SOFTPLUS, "softplus", "x", .decompose = softplus},
    {TH_OP_HARDTANH, "hardtanh", "x", .decompose = hardtanh,
     .attributes = {RULE(LOWEST, "lowest value", REAL, -1, -INFINITY, INFINITY),
                    RULE(HIGHEST, "highest value", REAL, 1, -INFINITY, INFINITY)}},

    {TH_OP_DROPOUT, "dropout", "x", .attributes = {&rule_probability, &rule_stream},
     .infer = infer_elementwise, .is_plain = has_samples_first, .decompose = dropout_by_sample,
     .backward = {{TH_OP_DROPOUT, {DY}, {IN0}}}},
    {TH_OP_STOCHASTIC_DEPTH, "stochastic_depth", "x",
     .attributes = {&rule_probability, &rule_stream}, .infer = infer_elementwise,
     .decompose = stochastic_depth, .backward = {{TH_OP_STOCHASTIC_DEPTH, {DY}, {IN0}}}},
    {0},
};
/* clang-format on */
