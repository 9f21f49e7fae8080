/* The operations of models that have no variables, with the names of torch.nn.functional. */
#ifndef TRAINHOST_HELPERS_FUNCTIONS_H
#define TRAINHOST_HELPERS_FUNCTIONS_H

#include "tensors.h"

static inline th_value th_relu(th_value x)
{
    return th_unary(TH_OP_RELU, x);
}

static inline th_value th_gelu(th_value x)
{
    return th_unary(TH_OP_GELU, x);
}

static inline th_value th_silu(th_value x)
{
    return th_unary(TH_OP_SILU, x);
}

static inline th_value th_sigmoid(th_value x)
{
    return th_unary(TH_OP_SIGMOID, x);
}

static inline th_value th_flatten(th_value x)
{
    return th_unary(TH_OP_FLATTEN, x);
}

/* [N, T, C] -> [N, C] */
static inline th_value th_last_step(th_value x)
{
    return th_unary(TH_OP_LAST_STEP, x);
}

/* The channels of `a`, then those of `b`. */
static inline th_value th_concat(th_value a, th_value b)
{
    return th_binary(TH_OP_CONCAT, a, b);
}

/* What the pools below share: a square window. */
static inline th_value th_pool2d(uint32_t operation, th_value x, int64_t kernel, int64_t stride,
                                 int64_t padding, int ceil_mode)
{
    const th_attribute attributes[] = {{TH_ATTRIBUTE_KERNEL_H, (double)kernel},
                                       {TH_ATTRIBUTE_KERNEL_W, (double)kernel},
                                       {TH_ATTRIBUTE_STRIDE_H, (double)stride},
                                       {TH_ATTRIBUTE_STRIDE_W, (double)stride},
                                       {TH_ATTRIBUTE_PADDING_H, (double)padding},
                                       {TH_ATTRIBUTE_PADDING_W, (double)padding},
                                       {TH_ATTRIBUTE_CEIL_MODE, 1}};
    return x.graph->apply(x.graph, operation, &x, 1, attributes, ceil_mode ? 7 : 6);
}

static inline th_value th_max_pool2d(th_value x, int64_t kernel, int64_t stride, int64_t padding)
{
    return th_pool2d(TH_OP_MAX_POOL2D, x, kernel, stride, padding, 0);
}

/* With ceil_mode=True. */
static inline th_value th_max_pool2d_ceil(th_value x, int64_t kernel, int64_t stride,
                                          int64_t padding)
{
    return th_pool2d(TH_OP_MAX_POOL2D, x, kernel, stride, padding, 1);
}

static inline th_value th_avg_pool2d(th_value x, int64_t kernel, int64_t stride, int64_t padding)
{
    return th_pool2d(TH_OP_AVG_POOL2D, x, kernel, stride, padding, 0);
}

static inline th_value th_adaptive_avg_pool2d(th_value x, int64_t height, int64_t width)
{
    const th_attribute attributes[] = {{TH_ATTRIBUTE_OUTPUT_H, (double)height},
                                       {TH_ATTRIBUTE_OUTPUT_W, (double)width}};
    return x.graph->apply(x.graph, TH_OP_ADAPTIVE_AVG_POOL2D, &x, 1, attributes, 2);
}

/* Each channel's mean: [N, C, H, W] -> [N, C] */
static inline th_value th_global_avg_pool(th_value x)
{
    return th_flatten(th_adaptive_avg_pool2d(x, 1, 1));
}

static inline th_value th_dropout(th_value x, double probability)
{
    const th_attribute attribute = {TH_ATTRIBUTE_PROBABILITY, probability};
    return x.graph->apply(x.graph, TH_OP_DROPOUT, &x, 1, &attribute, 1);
}

/* Drops whole samples, as torchvision's mode "row" does. */
static inline th_value th_stochastic_depth(th_value x, double probability)
{
    const th_attribute attribute = {TH_ATTRIBUTE_PROBABILITY, probability};
    return x.graph->apply(x.graph, TH_OP_STOCHASTIC_DEPTH, &x, 1, &attribute, 1);
}

#if TH_TARGET_SDK >= 2

TH_DEFINE_UNARY(th_gelu_tanh, TH_OP_GELU_TANH)
TH_DEFINE_UNARY(th_elu, TH_OP_ELU)
TH_DEFINE_UNARY(th_softplus, TH_OP_SOFTPLUS)
TH_DEFINE_UNARY(th_hardsigmoid, TH_OP_HARDSIGMOID)
TH_DEFINE_UNARY(th_hardswish, TH_OP_HARDSWISH)

static inline th_value th_leaky_relu(th_value x, double negative_slope)
{
    return th_unary_with(TH_OP_LEAKY_RELU, x, TH_ATTRIBUTE_SCALE, negative_slope);
}

/* From 0 to 6 it is ReLU6. */
static inline th_value th_hardtanh(th_value x, double lowest, double highest)
{
    const th_attribute attributes[] = {{TH_ATTRIBUTE_LOWEST, lowest},
                                       {TH_ATTRIBUTE_HIGHEST, highest}};
    return x.graph->apply(x.graph, TH_OP_HARDTANH, &x, 1, attributes, 2);
}

static inline th_value th_softmax(th_value x, int64_t axis)
{
    return th_unary_with(TH_OP_SOFTMAX, x, TH_ATTRIBUTE_AXIS, (double)axis);
}

static inline th_value th_log_softmax(th_value x, int64_t axis)
{
    return th_unary_with(TH_OP_LOG_SOFTMAX, x, TH_ATTRIBUTE_AXIS, (double)axis);
}

/* `operation` is TH_OP_UPSAMPLE_NEAREST2D or TH_OP_UPSAMPLE_BILINEAR2D. */
static inline th_value th_interpolate(uint32_t operation, th_value x, int64_t height, int64_t width)
{
    const th_attribute attributes[] = {{TH_ATTRIBUTE_OUTPUT_H, (double)height},
                                       {TH_ATTRIBUTE_OUTPUT_W, (double)width}};
    return x.graph->apply(x.graph, operation, &x, 1, attributes, 2);
}

/* [N, T, heads * D] -> [N, heads, T, D] */
static inline th_value th_split_heads(th_value x, int64_t heads)
{
    const int64_t dims[] = {th_dim(x, 0), th_dim(x, 1), heads, -1};
    return th_transpose(th_unary_listed(TH_OP_RESHAPE, x, TH_ATTRIBUTE_DIMS, dims, 4), 1, 2);
}

/* And back. */
static inline th_value th_join_heads(th_value x)
{
    const int64_t dims[] = {th_dim(x, 0), th_dim(x, 2), -1};
    return th_unary_listed(TH_OP_RESHAPE, th_transpose(x, 1, 2), TH_ATTRIBUTE_DIMS, dims, 3);
}

static inline th_value th_rotary(th_value x, double base)
{
    return th_unary_with(TH_OP_ROTARY, x, TH_ATTRIBUTE_BASE, base);
}

typedef struct th_attend {
    int64_t causal;
    double scale; /* 0 for 1 / sqrt(D) */
    double dropout;
    th_value mask; /* added to the scores; zeroed for none */
} th_attend;

/* scaled_dot_product_attention, on [N, heads, T, D]. Keys and values may have fewer heads. */
static inline th_value th_attention(th_value query, th_value key, th_value value, th_attend how)
{
    const th_value inputs[] = {query, key, value, how.mask};
    const th_attribute attributes[] = {{TH_ATTRIBUTE_CAUSAL, how.causal != 0 ? 1.0 : 0.0},
                                       {TH_ATTRIBUTE_SCALE, how.scale},
                                       {TH_ATTRIBUTE_PROBABILITY, how.dropout}};
    return query.graph->apply(query.graph, TH_OP_ATTENTION, inputs, how.mask.graph ? 4 : 3,
                              attributes, 3);
}

#endif

#endif
