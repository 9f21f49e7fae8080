/* The parts of the table, each ending with a zeroed row, and what they share. */
#ifndef IR_OPERATIONS_FAMILIES_H
#define IR_OPERATIONS_FAMILIES_H

#include "ir/table.h"

#include <math.h>

extern const operation activation_operations[], attention_operations[], convolution_operations[],
    elementwise_operations[], indexing_operations[], loss_operations[], normalization_operations[],
    pooling_operations[], product_operations[], sequence_operations[], shape_operations[];

extern const attribute_rule rule_stride_h, rule_stride_w, rule_padding_h, rule_padding_w,
    rule_output_h, rule_output_w, rule_groups, rule_probability, rule_value, rule_last_axis,
    rule_dims, rule_start, rule_length, rule_stream;

/* A rule that one row alone has. */
#define RULE(key, ...) (&(const attribute_rule){TH_ATTRIBUTE_##key, __VA_ARGS__})
#define MAX_EXTENT 65536

#define NO_GRADIENT_VALUE ((th_value){0})

/* Shape rules. */

th_status need_rank(const th_shape *x, uint32_t rank, th_error *error);

/* Inputs `first` and on are vectors of `length`. */
th_status need_vectors(const th_node *node, const th_shape *in, uint32_t first, int64_t length,
                       th_error *error);

/* The axis of the features of rows, sequences or images. */
th_status find_features(const th_shape *x, uint32_t *axis, th_error *error);

/* x with its features along `axis`, a weight of `rank` that fits them, and from input `biases` on
 * any biases. */
th_status infer_weighted(const th_node *node, const th_shape *in, uint32_t axis, uint32_t rank,
                         uint32_t biases, th_shape *out, th_error *error);

/* Turns the height and width of `image` into the places of a window that slides over it. */
th_status slide_window(const th_node *node, const int64_t *window, th_shape *image,
                       th_error *error);

/* The inputs, broadcast. */
th_status infer_elementwise(const th_node *node, const th_shape *in, th_shape *out,
                            th_error *error);

/* For decompositions and gradients. */

static inline int64_t setting(const application *op, int64_t key)
{
    return node_integer(op->node, key);
}

static inline th_value negated(th_value x)
{
    return th_scale(x, -1);
}

/* 1 where a <= b. */
static inline th_value at_most(th_value a, th_value b)
{
    return th_add(th_greater(b, a), th_equal(a, b));
}

/* x where the condition holds, and else 0. */
static inline th_value only_where(th_value condition, th_value x)
{
    return th_select(condition, x, th_number(x, 0));
}

/* A vector, shaped to be broadcast along that axis of a tensor of `rank`. */
th_value along_axis(th_value vector, int64_t axis, uint32_t rank);

/* a [..., M, K], b [..., N, K] -> [..., M, N], with the same leading dimensions. */
th_value times_transposed(th_value a, th_value b);

/* e^x over its sum along the axis; zeros where all are minus infinity if `allows_none`. */
th_value softmax_along(th_value x, int64_t axis, bool allows_none);

/* For definitions and FLOPs. */

static inline const th_shape *call_input(const plain_call *op, int input)
{
    return node_input_shape(op->program, op->node, input);
}

static inline const th_shape *call_output(const plain_call *op)
{
    return node_output_shape(op->program, op->node);
}

/* The element of `part` that meets element i of the `whole` that it is broadcast to. */
int64_t broadcast_index(const th_shape *part, const th_shape *whole, int64_t i);

/* Each value of tensor `y` sums over one of the rows of tensor `weight`, which may be absent. */
double weighted_flops(const th_program *of, int32_t y, int32_t weight);

/* Of a convolution or a linear layer. */
double forward_flops(const th_program *of, const th_node *node);
double backward_data_flops(const th_program *of, const th_node *node);
double backward_weights_flops(const th_program *of, const th_node *node);

#endif
