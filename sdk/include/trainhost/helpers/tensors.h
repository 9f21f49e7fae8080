/* Arithmetic, shapes and indices for models and tasks, with PyTorch's names. update.h has more
 * arithmetic. An axis may be negative, and a reduction keeps its axes, with length 1. */
#ifndef TRAINHOST_HELPERS_TENSORS_H
#define TRAINHOST_HELPERS_TENSORS_H

#include "update.h"

#if TH_TARGET_SDK >= 2

static inline th_shape th_shape_of(th_value x)
{
    return x.graph->shape(x);
}

/* An operation on x with one attribute. */
static inline th_value th_unary_with(uint32_t operation, th_value x, int64_t key, double value)
{
    const th_attribute attribute = {key, value};
    return x.graph->apply(x.graph, operation, &x, 1, &attribute, 1);
}

/* The same with a list. */
static inline th_value th_unary_listed(uint32_t operation, th_value x, int64_t key,
                                       const int64_t *items, uint32_t count)
{
    th_attribute list[TH_MAX_RANK + 1] = {{0, 0}};
    uint32_t taken = 0;
    for (; taken < count && taken < TH_COUNT(list); taken++) {
        list[taken].key = key;
        list[taken].value = (double)items[taken];
    }
    return x.graph->apply(x.graph, operation, &x, 1, list, taken);
}

/* In C: th_reshape(x, n, -1, c), th_permute(x, 0, 2, 1), th_sum_over(x, -1) */
#define TH_LIST(...) (const int64_t[]){__VA_ARGS__}, TH_COUNT(((const int64_t[]){__VA_ARGS__}))
#define th_reshape(x, ...)                                                                         \
    th_unary_listed(TH_OP_RESHAPE, x, TH_ATTRIBUTE_DIMS, TH_LIST(__VA_ARGS__))
#define th_expand(x, ...) th_unary_listed(TH_OP_EXPAND, x, TH_ATTRIBUTE_DIMS, TH_LIST(__VA_ARGS__))
#define th_permute(x, ...)                                                                         \
    th_unary_listed(TH_OP_PERMUTE, x, TH_ATTRIBUTE_AXES, TH_LIST(__VA_ARGS__))
#define th_sum_over(x, ...)                                                                        \
    th_unary_listed(TH_OP_REDUCE_SUM, x, TH_ATTRIBUTE_AXES, TH_LIST(__VA_ARGS__))
#define th_max_over(x, ...)                                                                        \
    th_unary_listed(TH_OP_REDUCE_MAX, x, TH_ATTRIBUTE_AXES, TH_LIST(__VA_ARGS__))
#define th_mean_over(x, ...) th_mean_listed(x, TH_LIST(__VA_ARGS__))

static inline th_value th_mean_listed(th_value x, const int64_t *axes, uint32_t count)
{
    const th_value sum = th_unary_listed(TH_OP_REDUCE_SUM, x, TH_ATTRIBUTE_AXES, axes, count);
    const th_shape whole = th_shape_of(x), kept = th_shape_of(sum);
    return th_scale(sum, (double)th_shape_count(&kept) / (double)th_shape_count(&whole));
}

static inline th_value th_reshape_to(th_value x, th_shape shape)
{
    return th_unary_listed(TH_OP_RESHAPE, x, TH_ATTRIBUTE_DIMS, shape.dims, shape.rank);
}

static inline th_value th_expand_to(th_value x, th_shape shape)
{
    return th_unary_listed(TH_OP_EXPAND, x, TH_ATTRIBUTE_DIMS, shape.dims, shape.rank);
}

static inline th_value th_transpose(th_value x, int64_t one, int64_t other)
{
    const uint32_t rank = th_shape_of(x).rank;
    int64_t axes[TH_MAX_RANK];
    one += one < 0 ? rank : 0;
    other += other < 0 ? rank : 0;
    if (one < 0 || one >= rank || other < 0 || other >= rank)
        x.graph->refuse(x.graph, "transpose: the tensor has no such axis");
    for (int64_t axis = 0; axis < rank; axis++)
        axes[axis] = axis == one ? other : axis == other ? one : axis;
    return th_unary_listed(TH_OP_PERMUTE, x, TH_ATTRIBUTE_AXES, axes, rank);
}

static inline th_value th_slice(th_value x, int64_t axis, int64_t start, int64_t length,
                                int64_t step)
{
    const th_attribute attributes[] = {{TH_ATTRIBUTE_AXIS, (double)axis},
                                       {TH_ATTRIBUTE_START, (double)start},
                                       {TH_ATTRIBUTE_LENGTH, (double)length},
                                       {TH_ATTRIBUTE_STEP, (double)step}};
    return x.graph->apply(x.graph, TH_OP_SLICE, &x, 1, attributes, 4);
}

static inline th_value th_narrow(th_value x, int64_t axis, int64_t start, int64_t length)
{
    return th_slice(x, axis, start, length, 1);
}

static inline th_value th_pad(th_value x, int64_t axis, int64_t before, int64_t after, double value)
{
    const int64_t length = th_dim(x, (uint32_t)(axis < 0 ? axis + th_shape_of(x).rank : axis));
    const th_attribute attributes[] = {{TH_ATTRIBUTE_AXIS, (double)axis},
                                       {TH_ATTRIBUTE_START, (double)before},
                                       {TH_ATTRIBUTE_LENGTH, (double)(before + length + after)},
                                       {TH_ATTRIBUTE_VALUE, value}};
    return x.graph->apply(x.graph, TH_OP_PAD, &x, 1, attributes, 4);
}

static inline th_value th_cat(th_value a, th_value b, int64_t axis)
{
    const th_value inputs[] = {a, b};
    const th_attribute attribute = {TH_ATTRIBUTE_AXIS, (double)axis};
    return a.graph->apply(a.graph, TH_OP_CONCAT, inputs, 2, &attribute, 1);
}

static inline th_value th_gather(th_value x, int64_t axis, th_value index)
{
    const th_value inputs[] = {x, index};
    const th_attribute attribute = {TH_ATTRIBUTE_AXIS, (double)axis};
    return x.graph->apply(x.graph, TH_OP_GATHER, inputs, 2, &attribute, 1);
}

/* Into zeros that have `length` along the axis. */
static inline th_value th_scatter_add(th_value x, int64_t axis, th_value index, int64_t length)
{
    const th_value inputs[] = {x, index};
    const th_attribute attributes[] = {{TH_ATTRIBUTE_AXIS, (double)axis},
                                       {TH_ATTRIBUTE_LENGTH, (double)length}};
    return x.graph->apply(x.graph, TH_OP_SCATTER_ADD, inputs, 2, attributes, 2);
}

static inline th_value th_arange(th_graph *graph, int64_t length)
{
    const th_attribute attribute = {TH_ATTRIBUTE_LENGTH, (double)length};
    return graph->apply(graph, TH_OP_IOTA, NULL, 0, &attribute, 1);
}

static inline th_value th_argmax(th_value x, int64_t axis)
{
    return th_unary_with(TH_OP_ARGMAX, x, TH_ATTRIBUTE_AXIS, (double)axis);
}

/* A constant in x's graph. */
static inline th_value th_number(th_value x, double value)
{
    return th_constant(x.graph, value);
}

/* x + amount */
static inline th_value th_shift(th_value x, double amount)
{
    return th_add(x, th_number(x, amount));
}

/* th_exp(x), th_equal(a, b) and so on */
#define TH_DEFINE_UNARY(name, operation)                                                           \
    static inline th_value name(th_value x)                                                        \
    {                                                                                              \
        return th_unary(operation, x);                                                             \
    }
#define TH_DEFINE_BINARY(name, operation)                                                          \
    static inline th_value name(th_value a, th_value b)                                            \
    {                                                                                              \
        return th_binary(operation, a, b);                                                         \
    }
TH_DEFINE_UNARY(th_exp, TH_OP_EXP)
TH_DEFINE_UNARY(th_log, TH_OP_LOG)
TH_DEFINE_UNARY(th_log1p, TH_OP_LOG1P)
TH_DEFINE_UNARY(th_tanh, TH_OP_TANH)
TH_DEFINE_UNARY(th_erf, TH_OP_ERF)
TH_DEFINE_UNARY(th_sin, TH_OP_SIN)
TH_DEFINE_UNARY(th_cos, TH_OP_COS)
TH_DEFINE_UNARY(th_floor, TH_OP_FLOOR)
TH_DEFINE_UNARY(th_detach, TH_OP_DETACH)
TH_DEFINE_BINARY(th_equal, TH_OP_EQUAL)
TH_DEFINE_BINARY(th_pow, TH_OP_POWER)
TH_DEFINE_BINARY(th_matmul, TH_OP_MATMUL)

#endif

#endif
