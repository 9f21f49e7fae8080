/* Arithmetic and comparison, element by element. */
#include "operators.h"

static th_value ceiling(th_value x)
{
    return negated(th_floor(negated(x)));
}

static th_value truncated(th_value x)
{
    return th_select(th_greater(x, th_number(x, 0)), th_floor(x), ceiling(x));
}

static th_value is_true(th_value x)
{
    return is_zero(is_zero(x));
}

th_value converted(th_value x, int64_t from_dtype, int64_t dtype)
{
    if (dtype == DTYPE_BOOL && from_dtype != DTYPE_BOOL)
        return is_true(x);
    if (!dtype_is_integer(dtype))
        return as_floats(x);
    return dtype_is_integer(from_dtype) ? x : truncated(x);
}

static th_value at_least(th_value a, th_value b)
{
    return th_add(th_greater(a, b), th_equal(a, b));
}

static th_value reciprocal(th_value x)
{
    return th_divide(th_number(x, 1), x);
}

static th_value add(call *op)
{
    const th_value sum = th_add(op->x, th_scale(operand(op, "other"), number(op, "alpha", 1)));
    return op->dtype == DTYPE_BOOL ? is_true(sum) : sum;
}

/* A mask for each sample, which keeps the mean and is read here alone. */
static bool is_stochastic_depth(call *op, const char *name, th_value x)
{
    const char *mask_name = tensor_name(argument(op->node, name));
    const tensor *mask = block_find(op->in, mask_name);
    if (!mask || mask->keep <= 0 || fabs(mask->keep * mask->scale - 1) > 1e-9)
        return false;
    const th_shape shape = th_shape_of(mask->value), whole = th_shape_of(x);
    return integer_of(op->in->reads, mask_name) == 1 && shape.rank == whole.rank &&
           th_shape_count(&shape) == whole.dims[0] && shape.dims[0] == whole.dims[0];
}

/* Backends fuse a product whose smaller factor comes second. */
static th_value multiply(call *op)
{
    const th_value other = operand(op, "other");
    const th_shape shape = th_shape_of(other);
    if (is_stochastic_depth(op, "other", op->x))
        return th_stochastic_depth(
            op->x, 1 - block_find(op->in, tensor_name(argument(op->node, "other")))->keep);
    return th_shape_count(&shape) > th_shape_count(&op->from) ? th_multiply(other, op->x)
                                                              : th_multiply(op->x, other);
}

static th_value divide(call *op)
{
    const th_value quotient = th_divide(op->x, operand(op, "other"));
    const char *rounding = is_named(op, "floor_divide") ? "floor" : text(op, "rounding_mode", "");
    if (*rounding)
        return *rounding == 'f' ? th_floor(quotient) : truncated(quotient);
    if (op->self && op->self->keep > 0 && !*tensor_name(argument(op->node, "other")) &&
        integer_of(op->in->reads, tensor_name(argument(op->node, "self"))) == 1) {
        op->keep = op->self->keep;
        op->scale = op->self->scale / number(op, "other", 1);
    }
    return quotient;
}

static th_value power(call *op)
{
    const double exponent =
        *tensor_name(argument(op->node, "exponent")) ? NAN : number(op, "exponent", 1);
    if (exponent == 2 || exponent == 3)
        return exponent == 2 ? squared(op->x) : th_multiply(squared(op->x), op->x);
    return exponent == 0.5 ? th_sqrt(op->x) : th_pow(op->x, operand(op, "exponent"));
}

/* Halves go to the even neighbour. */
static th_value rounded(call *op)
{
    if (integer(op, "decimals", 0))
        return refuse(op, "trainhost rounds only to whole numbers");
    const th_value below = th_floor(op->x), rest = th_subtract(op->x, below),
                   half = th_number(rest, 0.5);
    const th_value is_odd = th_add_scaled(below, th_floor(th_scale(below, 0.5)), -2);
    return th_add(below, th_select(th_equal(rest, half), is_odd, th_greater(rest, half)));
}

/* At a bound the gradient goes to x. */
static th_value clamp(call *op)
{
    const th_value lowest = optional(op, "min"), highest = optional(op, "max");
    const th_value x = lowest.graph ? th_select(th_greater(lowest, op->x), lowest, op->x) : op->x;
    return highest.graph ? th_select(th_greater(x, highest), highest, x) : x;
}

static th_value logic(call *op)
{
    if (op->dtype != DTYPE_BOOL)
        return refuse(op, "trainhost has it only for booleans");
    if (strstr(op->name, "not"))
        return is_zero(op->x);
    const th_value a = is_true(op->x), b = is_true(operand(op, "other"));
    if (strstr(op->name, "xor"))
        return is_zero(th_equal(a, b));
    return strstr(op->name, "and") ? th_minimum(a, b) : th_maximum(a, b);
}

static th_value add_product(call *op)
{
    const th_value a = operand(op, "tensor1"), b = operand(op, "tensor2");
    const th_value term = is_named(op, "addcmul") ? th_multiply(a, b) : th_divide(a, b);
    return th_add(op->x, th_scale(term, number(op, "value", 1)));
}

/* clang-format off */
BINARY(subtract, th_subtract(x, th_scale(other, number(op, "alpha", 1))))
BINARY(subtract_from, th_subtract(other, th_scale(x, number(op, "alpha", 1))))
BINARY(modulo, th_subtract(x, th_multiply(other, th_floor(th_divide(x, other)))))
BINARY(signed_modulo, th_subtract(x, th_multiply(other, truncated(th_divide(x, other)))))
BINARY(differs, is_zero(th_equal(x, other)))
BINARY(is_less, th_greater(other, x))
BINARY(is_at_least, at_least(x, other))
BINARY(is_at_most, at_least(other, x))
BINARY(where, th_select(x, operand(op, "self"), other))
UNARY(masked_fill, th_select(operand(op, "mask"), operand(op, "value"), x))
UNARY(lerp, th_add(x, th_multiply(th_subtract(operand(op, "end"), x), operand(op, "weight"))))
UNARY(negate, negated(x))
UNARY(square, squared(x))
UNARY(invert, reciprocal(x))
UNARY(invert_root, reciprocal(th_sqrt(x)))
UNARY(exp_less_1, th_shift(th_exp(x), -1))
UNARY(log_to_2, th_scale(th_log(x), M_LOG2E))
UNARY(log_to_10, th_scale(th_log(x), M_LOG10E))
UNARY(round_up, ceiling(x))
UNARY(round_to_0, truncated(x))
UNARY(sign, th_subtract(th_greater(x, th_number(x, 0)), th_greater(th_number(x, 0), x)))
UNARY(is_nan, is_zero(th_equal(x, x)))
UNARY(is_infinite, th_equal(th_abs(x), th_number(x, INFINITY)))

const operator_row arithmetic_operators[] = {
    {"add", .describe = add},
    {"sub subtract", .describe = subtract},
    {"rsub", .describe = subtract_from},
    {"mul multiply", .describe = multiply},
    {"div divide true_divide floor_divide", .describe = divide},
    {"remainder", .describe = modulo},
    {"fmod", .describe = signed_modulo},
    {"pow", .describe = power},
    {"addcmul addcdiv", .describe = add_product},
    {"lerp", .describe = lerp},
    {"neg negative", .describe = negate},
    {"square", .describe = square},
    {"reciprocal", .describe = invert},
    {"rsqrt", .describe = invert_root},
    {"expm1", .describe = exp_less_1},
    {"log2", .describe = log_to_2},
    {"log10", .describe = log_to_10},
    {"ceil", .describe = round_up},
    {"trunc", .describe = round_to_0},
    {"round", .describe = rounded},
    {"sign sgn", .describe = sign},
    {"clamp clip clamp_min clamp_max", .describe = clamp},
    {"abs", .same_as = TH_OP_ABS},
    {"sqrt", .same_as = TH_OP_SQRT},
    {"exp", .same_as = TH_OP_EXP},
    {"log", .same_as = TH_OP_LOG},
    {"log1p", .same_as = TH_OP_LOG1P},
    {"erf", .same_as = TH_OP_ERF},
    {"sin", .same_as = TH_OP_SIN},
    {"cos", .same_as = TH_OP_COS},
    {"floor", .same_as = TH_OP_FLOOR},
    {"minimum", .same_as = TH_OP_MINIMUM},
    {"maximum", .same_as = TH_OP_MAXIMUM},
    {"eq", .same_as = TH_OP_EQUAL},
    {"gt greater", .same_as = TH_OP_GREATER},
    {"ne not_equal", .describe = differs},
    {"lt less", .describe = is_less},
    {"ge greater_equal", .describe = is_at_least},
    {"le less_equal", .describe = is_at_most},
    {"isnan", .describe = is_nan},
    {"isinf", .describe = is_infinite},
    {"logical_not logical_and logical_or logical_xor bitwise_not bitwise_and bitwise_or "
     "bitwise_xor __and__ __or__ __xor__", .describe = logic},
    {"where", .describe = where},
    {"masked_fill", .describe = masked_fill},
    {0},
};
/* clang-format on */
