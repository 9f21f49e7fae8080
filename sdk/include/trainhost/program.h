/* A whole graph as a backend receives it. Not installed: it may still change. */
#ifndef TRAINHOST_PROGRAM_H
#define TRAINHOST_PROGRAM_H

#include "graph.h"

/* Operations that only the host adds. `dy` is the gradient of the forward operation's output, and
 * a backward operation has the attributes of its forward one. An output marked `?` is
 * TH_NO_TENSOR where nothing needs it. sdk/ir/table.h says which operations a backend must have. */
enum th_derived_operation {
    /* scores, targets, dy (rank 0) -> dscores */
    TH_OP_CROSS_ENTROPY_BACKWARD = 1001,
    /* dy, weight -> dx */
    TH_OP_CONV2D_BACKWARD_DATA = 1002,
    /* dy, x -> dweight?, dbias? */
    TH_OP_CONV2D_BACKWARD_WEIGHTS = 1003,
    /* dy, weight -> dx */
    TH_OP_LINEAR_BACKWARD_DATA = 1004,
    /* dy, x -> dweight?, dbias? */
    TH_OP_LINEAR_BACKWARD_WEIGHTS = 1005,
    /* dy, x, weight, mean, inverse deviation -> dx?, dweight?, dbias?
     *
     * In a program TH_OP_BATCH_NORM has the attribute BATCH_STATISTICS, and two more outputs, each
     * [C]: the mean that it used and 1 / sqrt(variance + epsilon). With BATCH_STATISTICS = 1 those
     * are the batch's, and it updates its running inputs in place, with the unbiased variance.
     * With 0 they are the running ones, which count as constants. */
    TH_OP_BATCH_NORM_BACKWARD = 1006,
    /* dy, y -> dx: 0 where y <= 0, else dy */
    TH_OP_RELU_BACKWARD = 1007,
    /* dy, x -> dx */
    TH_OP_MAX_POOL2D_BACKWARD = 1008,
    /* dy -> dx */
    TH_OP_ADAPTIVE_AVG_POOL2D_BACKWARD = 1009,
    /* dy -> dx */
    TH_OP_FLATTEN_BACKWARD = 1010,
    /* a -> a, or a of rank 0 -> any shape. In an update it alone writes the state, and no later
     * node reads what it has overwritten. In a model it brings a value to a place of its own. */
    TH_OP_COPY = 1011,
    /* dy, ids -> dweight */
    TH_OP_EMBEDDING_BACKWARD = 1012,
    /* dy, x, input weight, hidden weight, y, gates, cells -> dx?, and one? for each of the two
     * weights and the two biases
     *
     * In a program TH_OP_LSTM has two more outputs: the gates after their sigmoid or tanh
     * [N, T, 4H], and the cell states [N, T, H]. */
    TH_OP_LSTM_BACKWARD = 1013,
    /* dy -> dx */
    TH_OP_LAST_STEP_BACKWARD = 1014,
    /* dy -> dx */
    TH_OP_AVG_POOL2D_BACKWARD = 1015,
    /* dy -> da?, db?: its first and its last channels */
    TH_OP_CONCAT_BACKWARD = 1016,
    /* dy, x, weight -> dx?, dweight?, dbias? */
    TH_OP_LAYER_NORM_BACKWARD = 1017,
    /* dy, x -> dx */
    TH_OP_GELU_BACKWARD = 1018,
    TH_OP_SILU_BACKWARD = 1019,
    TH_OP_SIGMOID_BACKWARD = 1020,
    /* dy, a -> db; DIMS, which are b's: the sum of dy * a over what b was broadcast over. a is
     * [N, C, H, W], and b is [N, C, 1, 1] or [C, 1, 1]. */
    TH_OP_MULTIPLY_BACKWARD = 1021,
    /* An input of int64 -> fp32. */
    TH_OP_CAST = 1022,
    /* a [..., M, K], b [..., K, N] -> y [..., M, N], with the same leading dimensions. With
     * TRANSPOSE_A or TRANSPOSE_B that factor's last two dimensions are swapped. */
    TH_OP_BATCHED_PRODUCT = 1023,
    /* TH_OP_ATTENTION with the tokens before the heads, as projections give them: query
     * [N, T, H, D], key [N, S, G, D], value [N, S, G, E], an optional mask -> y [N, T, H, E], and
     * [N, H, T]: what the backend keeps for its backward pass, such as each log-sum of e^score. The
     * SCALE is never left to default. It draws as a TH_OP_DROPOUT of the shares [N, H, T, S]. */
    TH_OP_ATTEND = 1024,
    /* dy, query, key, value, y, what was kept, an optional mask -> dquery?, dkey?, dvalue? */
    TH_OP_ATTEND_BACKWARD = 1025,
    /* dy, x, weight -> dx?, dweight? */
    TH_OP_RMS_NORM_BACKWARD = 1026,
    /* dy, x -> dx */
    TH_OP_GELU_TANH_BACKWARD = 1027,
    TH_OP_HARDSIGMOID_BACKWARD = 1028,
    TH_OP_HARDSWISH_BACKWARD = 1029,
    /* dy, y -> dx */
    TH_OP_SOFTMAX_BACKWARD = 1030,
    /* TH_OP_ROTARY on x [N, T, H, D], with constant cosines and sines [T, D / 2] -> y */
    TH_OP_ROTATE = 1031,
    /* dy, cosines, sines -> dx */
    TH_OP_ROTATE_BACKWARD = 1032,
};

enum th_derived_attribute_key {
    TH_ATTRIBUTE_BATCH_STATISTICS = 1000,
    /* Of TH_OP_DROPOUT, which only training programs hold, and which is its own backward operation:
     * its place among the model's dropouts. With `sample` as th_run gives it, element e of a sample
     * draws the low (e even) or high 32 bits of random(random(sample, RANDOM_STREAM), e / 2), and
     * is dropped if they are less than PROBABILITY * 2^32. TH_OP_STOCHASTIC_DEPTH is the same, with
     * the draw of element 0 for all. */
    TH_ATTRIBUTE_RANDOM_STREAM = 1002,
    TH_ATTRIBUTE_TRANSPOSE_A = 1003,
    TH_ATTRIBUTE_TRANSPOSE_B = 1004,
};

/* Where a tensor lives. All but temporaries are dense and in PyTorch's order. */
enum th_place {
    TH_PLACE_TEMPORARY = 0, /* the backend's, in any layout, or nowhere at all */
    TH_PLACE_STATE = 1,     /* in the state, from float `at`, a multiple of 16 */
    TH_PLACE_GRADIENT = 2,  /* in the gradients, likewise */
    TH_PLACE_INPUT = 3,     /* th_run.inputs[at] */
    TH_PLACE_OUTPUT = 4,    /* th_run.outputs[at]; later nodes may read it too */
    TH_PLACE_SCALAR = 5,    /* th_run.scalars[at], of rank 0 */
    TH_PLACE_CONSTANT = 6,  /* at `values` */
};

typedef struct th_tensor {
    th_shape shape;
    int64_t place; /* enum th_place */
    int64_t at;
    const float *values;
} th_tensor;

#define TH_NO_TENSOR (-1)
#define TH_MAX_OPERANDS 8
#define TH_MAX_ATTRIBUTES 10

typedef struct th_node {
    uint32_t operation; /* enum th_operation or th_derived_operation */
    uint32_t input_count;
    uint32_t output_count;
    uint32_t attribute_count; /* all are present, and no axis is negative */
    int32_t inputs[TH_MAX_OPERANDS];
    int32_t outputs[TH_MAX_OPERANDS];
    th_attribute attributes[TH_MAX_ATTRIBUTES];
    const char *name; /* for messages: the layer's, or the operation's */
} th_node;

enum th_program_kind {
    TH_PROGRAM_TRAIN = 1, /* forward and backward: writes each gradient once */
    /* The optimizer: only element-wise operations, SUM, products of two matrices, and COPY, which
     * may also put a single value behind the gradients. */
    TH_PROGRAM_UPDATE = 2,
    TH_PROGRAM_EVALUATE = 3, /* forward: changes no state */
};

/* The host has checked the shapes. Nodes are in an order in which they can run, and a temporary
 * has one writer. Some tensors may be unused. Only inputs are int64, and any operand may have any
 * place. No node reads a gradient that the program writes. */
typedef struct th_program {
    uint32_t kind; /* enum th_program_kind */
    int32_t tensor_count;
    int32_t node_count;
    int32_t samples; /* in the batch; 0 in an update */
    const th_tensor *tensors;
    const th_node *nodes;
} th_program;

static inline double th_node_attribute(const th_node *node, int64_t key)
{
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].key == key)
            return node->attributes[i].value;
    return 0;
}

#endif
