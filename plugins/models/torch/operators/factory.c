/* Operators that make a tensor, or fill one. */
#include "operators.h"

static th_value zeros(call *op)
{
    op->is_zero = true;
    return filled(op->graph, op->shape, 0);
}

static th_value ones(call *op)
{
    return filled(op->graph, op->shape, 1);
}

static th_value fill(call *op)
{
    static const char *const names[] = {"fill_value", "value", "src", "s"};
    const char *const *name = names;
    while (name < names + TH_COUNT(names) - 1 && !argument(op->node, *name))
        name++;
    const char *source = tensor_name(argument(op->node, *name));
    const th_value value = converted(operand(op, *name),
                                     *source ? recorded_dtype(op, source) : DTYPE_FLOAT, op->dtype);
    const th_shape shape = th_shape_of(value);
    return th_shape_count(&shape) == th_shape_count(&op->shape) ? th_reshape_to(value, op->shape)
                                                                : th_expand_to(value, op->shape);
}

static th_value arange(call *op)
{
    const double start = number(op, "start", 0), count = (double)op->shape.dims[0];
    const double step = is_named(op, "arange")
                            ? number(op, "step", 1)
                            : (number(op, "end", 0) - start) / fmax(count - 1, 1);
    return converted(th_shift(th_scale(th_arange(op->graph, op->shape.dims[0]), step), start),
                     DTYPE_FLOAT, op->dtype);
}

static th_value eye(call *op)
{
    const th_value rows = th_reshape(th_arange(op->graph, op->shape.dims[0]), -1, 1);
    return th_equal(rows, th_arange(op->graph, op->shape.dims[1]));
}

/* clang-format off */
const operator_row factory_operators[] = {
    {"zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided empty_permuted",
     .describe = zeros, .flags = TAKES_NO_VALUE},
    {"ones ones_like new_ones", .describe = ones, .flags = TAKES_NO_VALUE},
    {"full full_like new_full fill copy scalar_tensor", .describe = fill, .flags = TAKES_NO_VALUE},
    {"arange linspace", .describe = arange, .flags = TAKES_NO_VALUE},
    {"eye", .describe = eye, .flags = TAKES_NO_VALUE},
    {0},
};
/* clang-format on */
