/* Activations. */
#include "operators.h"

#define SELU_ALPHA 1.6732632423543772
#define SELU_SCALE 1.0507009873554805

static th_value elu_with(th_value x, double alpha, double scale, double input_scale)
{
    const th_value y =
        th_unary_with(TH_OP_ELU, th_scale(x, input_scale), TH_ATTRIBUTE_SCALE, alpha * input_scale);
    return th_scale(y, scale / input_scale);
}

static th_value softplus(call *op)
{
    const double beta = number(op, "beta", 1);
    const th_value x = th_scale(op->x, beta), limit = th_number(x, number(op, "threshold", 20));
    return th_select(th_greater(x, limit), op->x, th_scale(th_softplus(x), 1 / beta));
}

static th_value prelu(call *op)
{
    const th_value x = op->x,
                   slopes = along(operand(op, "weight"), op->from.rank > 1, op->from.rank);
    return th_select(th_greater(x, th_number(x, 0)), x, th_multiply(x, slopes));
}

static th_value glu(call *op)
{
    const int64_t axis = axis_of(op, "dim", -1), half = op->shape.dims[axis];
    const th_value gate = th_sigmoid(th_narrow(op->x, axis, half, half));
    return th_multiply(th_narrow(op->x, axis, 0, half), gate);
}

/* A row of nothing but minus infinity gives zeros. */
static th_value safe_softmax(call *op)
{
    const int64_t axis = axis_of(op, "dim", -1);
    const th_value is_empty = th_equal(th_max_over(op->x, axis), th_number(op->x, -INFINITY));
    const th_value zero = th_number(op->x, 0);
    return th_select(is_empty, zero, th_softmax(th_select(is_empty, zero, op->x), axis));
}

/* clang-format off */
UNARY(gelu, strcmp(text(op, "approximate", "none"), "tanh") == 0 ? th_gelu_tanh(x) : th_gelu(x))
UNARY(relu6, th_hardtanh(x, 0, 6))
UNARY(hardtanh, th_hardtanh(x, number(op, "min_val", -1), number(op, "max_val", 1)))
UNARY(leaky_relu, th_leaky_relu(x, number(op, "negative_slope", 0.01)))
UNARY(elu, elu_with(x, number(op, "alpha", 1), number(op, "scale", 1), number(op, "input_scale", 1)))
UNARY(selu, elu_with(x, SELU_ALPHA, SELU_SCALE, 1))
UNARY(celu, elu_with(x, number(op, "alpha", 1), 1, 1 / number(op, "alpha", 1)))
UNARY(mish, th_multiply(x, th_tanh(th_softplus(x))))
UNARY(log_sigmoid, negated(th_softplus(negated(x))))
UNARY(softmax, th_softmax(as_floats(x), axis_of(op, "dim", -1)))
UNARY(log_softmax, th_log_softmax(as_floats(x), axis_of(op, "dim", -1)))

const operator_row activation_operators[] = {
    {"relu", .same_as = TH_OP_RELU},
    {"sigmoid", .same_as = TH_OP_SIGMOID},
    {"silu", .same_as = TH_OP_SILU},
    {"tanh", .same_as = TH_OP_TANH},
    {"hardsigmoid", .same_as = TH_OP_HARDSIGMOID},
    {"hardswish", .same_as = TH_OP_HARDSWISH},
    {"gelu", .describe = gelu},
    {"relu6", .describe = relu6},
    {"hardtanh", .describe = hardtanh},
    {"leaky_relu", .describe = leaky_relu},
    {"prelu", .describe = prelu},
    {"elu", .describe = elu},
    {"selu", .describe = selu},
    {"celu", .describe = celu},
    {"mish", .describe = mish},
    {"softplus", .describe = softplus},
    {"log_sigmoid", .describe = log_sigmoid},
    {"glu", .describe = glu},
    {"softmax _softmax", .describe = softmax},
    {"_safe_softmax", .describe = safe_softmax},
    {"log_softmax _log_softmax", .describe = log_softmax},
    {0},
};
/* clang-format on */
