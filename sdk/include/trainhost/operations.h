/* The graph's operations, with PyTorch's arithmetic and order of dimensions. helpers/ wraps them in
 * functions. Each is given as `inputs -> outputs; attributes`.
 *
 * Values are fp32, except a data set's integers. Those may go to the operations that name them,
 * and to arithmetic and changes of shape, which take them as fp32: exactly, up to 2^24. A negative
 * axis counts from the last. A list is its attribute given once for each item. */
#ifndef TRAINHOST_OPERATIONS_H
#define TRAINHOST_OPERATIONS_H

#include "base.h"

enum th_operation {
    /* Layers. */

    /* x [N, C, H, W], weight [O, C / GROUPS, KH, KW], optional bias [O] -> y; STRIDE_*, PADDING_*,
     * GROUPS */
    TH_OP_CONV2D = 1,
    /* x [N, I], [N, T, I] or [N, I, H, W], weight [O, I], optional bias [O] -> y, with O for I */
    TH_OP_LINEAR = 2,
    /* x [N, C] or [N, C, H, W], then weight, bias, running mean and running variance, each [C]
     * -> y; EPSILON, MOMENTUM. The host decides between batch and running statistics. */
    TH_OP_BATCH_NORM = 3,
    /* x -> y. A NaN stays a NaN. */
    TH_OP_RELU = 4,
    /* x [N, C, H, W] -> y; KERNEL_*, STRIDE_*, PADDING_*, CEIL_MODE. Of equal values the first
     * wins. */
    TH_OP_MAX_POOL2D = 5,
    /* x [N, C, H, W] -> y [N, C, OUTPUT_H, OUTPUT_W]; OUTPUT_* */
    TH_OP_ADAPTIVE_AVG_POOL2D = 6,
    /* x [N, ...] -> y [N, the rest in order] */
    TH_OP_FLATTEN = 7,
    /* ids int64 [N] or [N, T], weight [V, E] -> y [N, E] or [N, T, E]. An id outside the weight
     * fails the run. */
    TH_OP_EMBEDDING = 8,
    /* x [N, T, I], input weight [4H, I], hidden weight [4H, H], input bias [4H], hidden bias [4H]
     * -> y [N, T, H], the hidden states. One layer, starting from zeros; the gates are i f g o. */
    TH_OP_LSTM = 9,
    /* x [N, T, C] -> y [N, C] */
    TH_OP_LAST_STEP = 10,
    /* x -> y; PROBABILITY. In training an element becomes 0 with that probability, and the others
     * are divided by 1 - PROBABILITY. In evaluation y is x. */
    TH_OP_DROPOUT = 11,
    /* x [N, C, H, W] -> y; KERNEL_*, STRIDE_*, PADDING_*. The padding counts as zeros. */
    TH_OP_AVG_POOL2D = 12,
    /* a, b -> y, which is a and then b along AXIS, by default 1 */
    TH_OP_CONCAT = 13,
    /* x [N, C], [N, T, C] or [N, C, H, W], weight [C], bias [C] -> y, normalised over C; EPSILON */
    TH_OP_LAYER_NORM = 14,
    /* x -> y. GELU is the exact one, with erf. */
    TH_OP_GELU = 15,
    TH_OP_SILU = 16,
    TH_OP_SIGMOID = 17,
    /* x -> y; PROBABILITY. As TH_OP_DROPOUT, but a sample is dropped or kept whole. */
    TH_OP_STOCHASTIC_DEPTH = 18,

    /* Element by element. Operands are broadcast; an optimizer's have one shape, or rank 0. */

    TH_OP_ADD = 100,
    TH_OP_CONSTANT = 101, /* -> rank 0; VALUE */
    TH_OP_SUBTRACT = 102,
    TH_OP_MULTIPLY = 103,
    TH_OP_DIVIDE = 104,
    TH_OP_MINIMUM = 105, /* NaN where either operand is NaN, as is MAXIMUM */
    TH_OP_MAXIMUM = 106,
    TH_OP_SQRT = 107,
    TH_OP_ABS = 108,
    TH_OP_GREATER = 109, /* a, b -> 1 where a > b, else 0 */
    TH_OP_SELECT = 110,  /* condition, a, b -> a where the condition is not 0, else b */
    TH_OP_SUM = 111,     /* a -> rank 0 */

#if TH_TARGET_SDK >= 2
    /* The rest is for models and tasks. */

    TH_OP_EQUAL = 112, /* a, b -> 1 or 0 */
    TH_OP_EXP = 113,
    TH_OP_LOG = 114,
    TH_OP_LOG1P = 115,
    TH_OP_TANH = 116,
    TH_OP_ERF = 117,
    TH_OP_SIN = 118,
    TH_OP_COS = 119,
    TH_OP_FLOOR = 120,
    TH_OP_POWER = 121,  /* a, b -> a to the power of b */
    TH_OP_DETACH = 122, /* x -> x, through which no gradient goes */

    /* Shapes and indices. */

    TH_OP_IOTA = 200,    /* -> 0, 1 ... LENGTH - 1 */
    TH_OP_RESHAPE = 201, /* x -> y; the list DIMS, of which one may be -1 */
    TH_OP_PERMUTE = 202, /* x -> y; the list AXES */
    TH_OP_EXPAND = 203,  /* x -> x broadcast to the list DIMS */
    TH_OP_SLICE = 204,   /* x -> LENGTH elements along AXIS, STEP apart, from START on */
    TH_OP_PAD = 205,     /* x -> y, which has LENGTH along AXIS: x from START on, and else VALUE */
    /* x, index -> y, as torch.gather along AXIS. The index has x's rank. Its dimensions before the
     * axis are x's or all 1, and so are those after it. An index outside x gives NaN. */
    TH_OP_GATHER = 206,
    /* x, index -> y, which has LENGTH along AXIS: zeros, to which each x is added at its index.
     * The index is as for TH_OP_GATHER, and one outside y is left out. */
    TH_OP_SCATTER_ADD = 207,
    /* x -> y, in which the list AXES have length 1. Equal maxima share the gradient. */
    TH_OP_REDUCE_SUM = 208,
    TH_OP_REDUCE_MAX = 209,
    /* x -> the first index of the maximum along AXIS, which keeps length 1. A NaN is highest. */
    TH_OP_ARGMAX = 210,
    /* a [..., M, K], b [..., K, N] -> y [..., M, N]; the leading dimensions are broadcast */
    TH_OP_MATMUL = 211,

    /* More layers. */

    TH_OP_SOFTMAX = 300, /* x -> y; AXIS, by default the last, as for LOG_SOFTMAX */
    TH_OP_LOG_SOFTMAX = 301,
    /* x [..., C], weight [C] -> y; EPSILON */
    TH_OP_RMS_NORM = 302,
    /* x [N, C, ...], weight [C], bias [C] -> y; GROUPS, EPSILON */
    TH_OP_GROUP_NORM = 303,
    /* query [N, H, T, D], key [N, G, S, D], value [N, G, S, E], an optional mask that is added to
     * the scores [N, H, T, S] -> y [N, H, T, E]; CAUSAL, SCALE (0 for 1 / sqrt(D)), PROBABILITY of
     * dropout. G divides H. A query that sees no key gives zeros. */
    TH_OP_ATTENTION = 304,
    /* x [..., T, D] -> y; BASE, START. Element i turns with element i + D / 2, by the angle
     * (START + t) / BASE^(2i / D), as in Llama. */
    TH_OP_ROTARY = 305,
    /* As TH_OP_CONV2D; also DILATION_*. */
    TH_OP_DILATED_CONV2D = 306,
    /* x [N, C, L], weight [O, C / GROUPS, K], optional bias [O] -> y; STRIDE_W, PADDING_W,
     * DILATION_W, GROUPS */
    TH_OP_CONV1D = 307,
    /* x [N, C, H, W], weight [C, O / GROUPS, KH, KW], optional bias [O] -> y; STRIDE_*, PADDING_*,
     * OUTPUT_PADDING_*, GROUPS */
    TH_OP_CONV_TRANSPOSE2D = 308,
    /* x [N, C, H, W] -> y [N, C, OUTPUT_H, OUTPUT_W], as F.interpolate; the second has
     * ALIGN_CORNERS */
    TH_OP_UPSAMPLE_NEAREST2D = 309,
    TH_OP_UPSAMPLE_BILINEAR2D = 310,
    TH_OP_GELU_TANH = 311,  /* x -> y */
    TH_OP_LEAKY_RELU = 312, /* x -> y; SCALE below 0, as for ELU */
    TH_OP_ELU = 313,
    TH_OP_SOFTPLUS = 314,
    TH_OP_HARDTANH = 315, /* x -> y; LOWEST, HIGHEST */
    TH_OP_HARDSIGMOID = 316,
    TH_OP_HARDSWISH = 317,

    /* scores with K classes along AXIS (by default the last), targets, optional class weights [K]
     * -> two outputs of rank 0: the sum of the rows' losses, as F.cross_entropy with
     * reduction="sum", and the number of rows whose first highest score is the target;
     * LABEL_SMOOTHING, IGNORE_INDEX
     *
     * Targets without that axis are classes, and a row whose class is IGNORE_INDEX (-100 unless
     * given) counts for neither output. Targets of the scores' own shape are soft: the classes'
     * weights, which need not sum to 1, and whose first highest counts as the target. */
    TH_OP_CROSS_ENTROPY = 400,
#endif
};

enum th_attribute_key {
    TH_ATTRIBUTE_STRIDE_H = 1,
    TH_ATTRIBUTE_STRIDE_W = 2,
    TH_ATTRIBUTE_PADDING_H = 3,
    TH_ATTRIBUTE_PADDING_W = 4,
    TH_ATTRIBUTE_KERNEL_H = 5,
    TH_ATTRIBUTE_KERNEL_W = 6,
    TH_ATTRIBUTE_OUTPUT_H = 7,
    TH_ATTRIBUTE_OUTPUT_W = 8,
    TH_ATTRIBUTE_EPSILON = 9,
    TH_ATTRIBUTE_MOMENTUM = 10,
    TH_ATTRIBUTE_VALUE = 11,
    TH_ATTRIBUTE_PROBABILITY = 12,
    TH_ATTRIBUTE_GROUPS = 13,
    TH_ATTRIBUTE_CEIL_MODE = 14, /* 1: a last window may reach beyond the padding */
#if TH_TARGET_SDK >= 2
    TH_ATTRIBUTE_AXIS = 15,
    TH_ATTRIBUTE_AXES = 16,
    TH_ATTRIBUTE_DIMS = 17,
    TH_ATTRIBUTE_START = 18,
    TH_ATTRIBUTE_STEP = 19,
    TH_ATTRIBUTE_LENGTH = 20,
    TH_ATTRIBUTE_DILATION_H = 21,
    TH_ATTRIBUTE_DILATION_W = 22,
    TH_ATTRIBUTE_OUTPUT_PADDING_H = 23,
    TH_ATTRIBUTE_OUTPUT_PADDING_W = 24,
    TH_ATTRIBUTE_ALIGN_CORNERS = 25,
    TH_ATTRIBUTE_CAUSAL = 26,
    TH_ATTRIBUTE_SCALE = 27,
    TH_ATTRIBUTE_BASE = 28,
    TH_ATTRIBUTE_LOWEST = 29,
    TH_ATTRIBUTE_HIGHEST = 30,
    TH_ATTRIBUTE_LABEL_SMOOTHING = 31,
    TH_ATTRIBUTE_IGNORE_INDEX = 32,
    TH_ATTRIBUTE_FROZEN = 33, /* 1: a batch norm keeps to its running statistics in training too */
#endif
};

#endif
