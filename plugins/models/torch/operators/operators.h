/* PyTorch's operators, in terms of ours. To add one, give it a row in the table of its family. */
#ifndef TORCH_OPERATORS_H
#define TORCH_OPERATORS_H

#include "../call.h"

enum operator_flag {
    TAKES_NO_VALUE = 1, /* its first argument is no tensor, or counts only for its shape or type */
    IS_RANDOM = 2,      /* and has no argument that says in which mode it was exported */
};

typedef struct operator_row {
    const char
        *names; /* of aten's, apart by spaces, without overloads or the '_' of those in place */
    th_value (*describe)(call *op);
    uint32_t same_as; /* in its place: our operation on x, or on x and `other` */
    uint32_t flags;   /* enum operator_flag */
} operator_row;

/* Each ends with a zeroed row. */
extern const operator_row arithmetic_operators[], activation_operators[], convolution_operators[],
    factory_operators[], indexing_operators[], joining_operators[], loss_operators[],
    norm_operators[], product_operators[], random_operators[], recurrent_operators[],
    reduction_operators[], view_operators[];

/* Among names that stand apart by spaces. */
bool name_is_listed(const char *name, const char *names);

/* NULL where it is missing. */
const operator_row *operator_find(const char *name);
void operator_run(call *op, const operator_row *row);

/* What the families share. */

static inline th_value negated(th_value x)
{
    return th_scale(x, -1);
}

static inline th_value is_zero(th_value x)
{
    return th_equal(x, th_number(x, 0));
}

static inline th_value squared(th_value x)
{
    return th_multiply(x, x);
}

static inline th_value as_floats(th_value x)
{
    return th_reshape_to(x, th_shape_of(x));
}

static inline int64_t count_between(const th_shape *shape, int64_t first, int64_t end)
{
    int64_t count = 1;
    for (int64_t axis = first; axis < end; axis++)
        count *= shape->dims[axis];
    return count;
}

static inline th_value filled(th_graph *graph, th_shape shape, double with)
{
    return th_expand_to(th_constant(graph, with), shape);
}

/* As .to(dtype) would make it. */
th_value converted(th_value x, int64_t from_dtype, int64_t dtype);

/* A vector, shaped to be broadcast along that axis of a tensor of `rank`. */
th_value along(th_value vector, int64_t axis, uint32_t rank);

/* x's elements at these positions along the axis. */
th_value picked(th_value x, int64_t axis, th_value positions);
th_value flipped(th_value x, int64_t axis);

/* The root of a sum of squares, whose gradient at 0 is 0. */
th_value root_of_squares(th_value sum);

/* x [..., I], weight [O, I] and a bias that may be zeroed -> [..., O] */
th_value linear_of(th_value x, th_value weight, th_value bias);

/* Whether a node with that argument works as in training. */
static inline bool is_training(call *op, const char *name)
{
    return flag(op, name, true) || op->in->shared->turns_training_on;
}

/* A function of the operator's `x`, and of its `other` where it has one. */
#define UNARY(name, result)                                                                        \
    static th_value name(call *op)                                                                 \
    {                                                                                              \
        const th_value x = op->x;                                                                  \
        return result;                                                                             \
    }
#define BINARY(name, result)                                                                       \
    static th_value name(call *op)                                                                 \
    {                                                                                              \
        const th_value x = op->x, other = operand(op, "other");                                    \
        return result;                                                                             \
    }

#endif
