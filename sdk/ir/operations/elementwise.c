/* The element-wise primitives. */
#include "families.h"

#define ELEMENT(name, result)                                                                      \
    static float name##_element(float a, float b, float c)                                         \
    {                                                                                              \
        (void)a, (void)b, (void)c;                                                                 \
        return result;                                                                             \
    }

/* The inputs are a, b and c, the output is y, and `input` is the one whose gradient is wanted. */
#define GRADIENT(name, result)                                                                     \
    static th_value name##_gradient(const application *op, th_value dy, int input)                 \
    {                                                                                              \
        const th_value a = op->in[0], b = op->in[1], y = op->out;                                  \
        (void)a, (void)b, (void)y, (void)input;                                                    \
        return result;                                                                             \
    }

/* 1 where a is greater, and a half where they are equal. */
static th_value share_of_greater(th_value a, th_value b)
{
    return th_add_scaled(th_greater(a, b), th_equal(a, b), 0.5);
}

static th_value sign(th_value x)
{
    const th_value positive = th_greater(x, th_number(x, 0));
    return th_subtract(positive, th_greater(th_number(x, 0), x));
}

static th_value bell(th_value x)
{
    return th_exp(negated(th_multiply(x, x)));
}

/* clang-format off */
ELEMENT(copy, a)
ELEMENT(add, a + b)
ELEMENT(subtract, a - b)
ELEMENT(multiply, a * b)
ELEMENT(divide, a / b)
ELEMENT(minimum, a < b || isnan(a) ? a : b)
ELEMENT(maximum, a > b || isnan(a) ? a : b)
ELEMENT(greater, a > b ? 1 : 0)
ELEMENT(equal, a == b ? 1 : 0)
ELEMENT(select, a != 0 ? b : c)
ELEMENT(power, powf(a, b))
ELEMENT(sqrt, sqrtf(a))
ELEMENT(abs, fabsf(a))
ELEMENT(exp, expf(a))
ELEMENT(log, logf(a))
ELEMENT(log1p, log1pf(a))
ELEMENT(tanh, tanhf(a))
ELEMENT(erf, erff(a))
ELEMENT(sin, sinf(a))
ELEMENT(cos, cosf(a))
ELEMENT(floor, floorf(a))

GRADIENT(add, dy)
GRADIENT(subtract, input ? negated(dy) : dy)
GRADIENT(divide, th_divide(input ? negated(th_multiply(dy, y)) : dy, b))
GRADIENT(minimum, th_multiply(dy, share_of_greater(op->in[1 - input], op->in[input])))
GRADIENT(maximum, th_multiply(dy, share_of_greater(op->in[input], op->in[1 - input])))
GRADIENT(select, input == 0 ? NO_GRADIENT_VALUE
                 : input == 1 ? only_where(a, dy) : th_select(a, th_number(a, 0), dy))
GRADIENT(sqrt, th_divide(dy, th_scale(y, 2)))
GRADIENT(abs, th_multiply(dy, sign(a)))
GRADIENT(exp, th_multiply(dy, y))
GRADIENT(log, th_divide(dy, a))
GRADIENT(log1p, th_divide(dy, th_shift(a, 1)))
GRADIENT(tanh, th_multiply(dy, th_shift(negated(th_multiply(y, y)), 1)))
GRADIENT(erf, th_multiply(dy, th_scale(bell(a), M_2_SQRTPI)))
GRADIENT(sin, th_multiply(dy, th_cos(a)))
GRADIENT(cos, th_multiply(dy, negated(th_sin(a))))
GRADIENT(power, th_multiply(dy, input ? only_where(a, th_multiply(y, th_log(a)))
                                      : only_where(b, th_multiply(b, th_pow(a, th_shift(b, -1))))))
/* clang-format on */

static th_value multiply_gradient(const application *op, th_value dy, int input)
{
    const th_shape *scale = &op->shapes[1];
    if (input == 0 || !shape_scales_channels(&op->shapes[0], scale))
        return th_multiply(dy, op->in[1 - input]);
    th_attribute dims[TH_MAX_RANK];
    for (uint32_t axis = 0; axis < scale->rank; axis++)
        dims[axis] = (th_attribute){TH_ATTRIBUTE_DIMS, (double)scale->dims[axis]};
    return op->graph->apply(op->graph, TH_OP_MULTIPLY_BACKWARD, (th_value[]){dy, op->in[0]}, 2,
                            dims, scale->rank);
}

static th_status infer_scale(const th_node *node, const th_shape *in, th_shape *out,
                             th_error *error)
{
    (void)in, (void)error;
    *out = node_list(node, TH_ATTRIBUTE_DIMS);
    return TH_OK;
}

static th_value multiply_backward(const application *op)
{
    const th_value each = th_multiply(op->in[0], op->in[1]);
    return th_reshape_to(op->shape.rank == 4 ? th_sum_over(each, 2, 3) : th_sum_over(each, 0, 2, 3),
                         op->shape);
}

static void constant(const plain_call *op)
{
    *op->out = (float)th_node_attribute(op->node, TH_ATTRIBUTE_VALUE);
}

static void cast(const plain_call *op)
{
    const int64_t *integers = (const void *)op->in[0];
    for (int64_t i = 0, count = th_shape_count(call_output(op)); i < count; i++)
        op->out[i] = (float)integers[i];
}

static th_status infer_cast(const th_node *node, const th_shape *in, th_shape *out, th_error *error)
{
    (void)node;
    *out = in[0];
    out->type = TH_FLOAT32;
    return in[0].type == TH_INT64 ? TH_OK : th_fail(error, TH_INVALID, "needs integers");
}

/* clang-format off */
#define FLAT(name, letters) #name, letters, .infer = infer_elementwise, .element = name##_element
#define SMOOTH(name, letters) FLAT(name, letters), .gradient = name##_gradient

const operation elementwise_operations[] = {
    {TH_OP_CONSTANT, "constant", "", .flags = FOR_OPTIMIZERS, .attributes = {&rule_value},
     .infer = infer_elementwise, .evaluate = constant},
    {TH_OP_COPY, FLAT(copy, "n"), .flags = FOR_OPTIMIZERS},
    {TH_OP_CAST, "cast", "t", .infer = infer_cast, .evaluate = cast},
    {TH_OP_DETACH, "detach", "n", .infer = infer_elementwise, .element = copy_element},
    {TH_OP_ADD, SMOOTH(add, "nn"), .flags = FOR_OPTIMIZERS},
    {TH_OP_SUBTRACT, SMOOTH(subtract, "nn"), .flags = FOR_OPTIMIZERS},
    {TH_OP_MULTIPLY, SMOOTH(multiply, "nn"), .flags = FOR_OPTIMIZERS},
    {TH_OP_DIVIDE, SMOOTH(divide, "nn"), .flags = FOR_OPTIMIZERS},
    {TH_OP_MINIMUM, SMOOTH(minimum, "nn"), .flags = FOR_OPTIMIZERS},
    {TH_OP_MAXIMUM, SMOOTH(maximum, "nn"), .flags = FOR_OPTIMIZERS},
    {TH_OP_SELECT, SMOOTH(select, "nnn"), .flags = FOR_OPTIMIZERS},
    {TH_OP_SQRT, SMOOTH(sqrt, "n"), .flags = FOR_OPTIMIZERS},
    {TH_OP_ABS, SMOOTH(abs, "n"), .flags = FOR_OPTIMIZERS},
    {TH_OP_GREATER, FLAT(greater, "nn"), .flags = FOR_OPTIMIZERS},
    {TH_OP_EQUAL, FLAT(equal, "nn")},
    {TH_OP_FLOOR, FLAT(floor, "n")},
    {TH_OP_POWER, SMOOTH(power, "nn")},
    {TH_OP_EXP, SMOOTH(exp, "n")},
    {TH_OP_LOG, SMOOTH(log, "n")},
    {TH_OP_LOG1P, SMOOTH(log1p, "n")},
    {TH_OP_TANH, SMOOTH(tanh, "n")},
    {TH_OP_ERF, SMOOTH(erf, "n")},
    {TH_OP_SIN, SMOOTH(sin, "n")},
    {TH_OP_COS, SMOOTH(cos, "n")},
    {TH_OP_MULTIPLY_BACKWARD, "multiply backward", "xx", .flags = MAY_BE_CLAIMED,
     .attributes = {&rule_dims}, .infer = infer_scale, .decompose = multiply_backward},
    {0},
};
/* clang-format on */
