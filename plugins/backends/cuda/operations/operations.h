/* Each emits the steps of the builder's node. operations.h and program.h of the SDK list the
 * operands. */
#ifndef CUDA_OPERATIONS_H
#define CUDA_OPERATIONS_H

#include "ir/loss_head.h"
#include "plan/builder.h"

/* Convolutions and linear layers. */
void emit_layer(builder *b);
void emit_layer_backward_data(builder *b);
void emit_layer_backward_weights(builder *b);

void emit_batched_product(builder *b);

void emit_attention(builder *b);
void emit_attention_backward(builder *b);

void emit_batch_norm(builder *b);
void emit_batch_norm_backward(builder *b);
void emit_layer_norm(builder *b);
void emit_layer_norm_backward(builder *b);

void emit_activation(builder *b);
void emit_gate(builder *b);
void emit_add(builder *b);
void emit_multiply(builder *b);
void emit_multiply_backward(builder *b);
void emit_dropout(builder *b);
void emit_stochastic_depth(builder *b);

void emit_pooling(builder *b);
void emit_pooling_backward(builder *b);

void emit_reshape(builder *b);
void emit_concat(builder *b);
void emit_concat_backward(builder *b);
void emit_last_step(builder *b);
void emit_last_step_backward(builder *b);
void emit_embedding(builder *b);
void emit_embedding_backward(builder *b);

void emit_gather(builder *b);
void emit_scatter_add(builder *b);

void emit_lstm(builder *b);
void emit_lstm_backward(builder *b);

void emit_cross_entropy(builder *b);

/* Whether the node is a last layer whose scores are too many to store. Its steps then stand for
 * all the head's nodes. */
bool loss_head_takes_pieces(const th_program *program, const th_node *node, loss_head *found);
void emit_loss_head(builder *b, const loss_head *head);

/* Of the region that the node ends. */
void emit_region(builder *b, const region *of);

/* Of the whole program. */
void emit_update(builder *b);

/* ---- What several of them need. */

static inline int64_t divided_up(int64_t count, int64_t each)
{
    return (count + each - 1) / each;
}

/* c [rows, columns] = a [rows, depth] times b [depth, columns], all dense. */
typedef struct dense_product {
    view a, b, c;
    int64_t rows, columns, depth;
    bool a_is_transposed, b_is_transposed;
    int64_t count; /* of such products, one after the other; 0 means 1 */
} dense_product;
extern const method dense_product_method;

static inline kernel_axis kernel_axis_of(const window_axis *along)
{
    return (kernel_axis){along->input, along->output, along->kernel, along->stride, along->padding};
}

/* For all the rows, but yet without the scores and their gradient. `backward` may be NULL. */
cross_entropy cross_entropy_of(builder *b, const th_node *node, const th_node *backward);

/* Begins sums by channel over the rows of each of `samples` equal shares of u. */
partial_sums sums_of_formula(builder *b, formula u, int64_t samples);

/* The same for a tensor. If it is yet to be computed, that happens on the way. */
partial_sums sums_of_tensor(builder *b, int32_t id, int64_t samples);

/* Adds up the parts of sums that have been emitted, as `into` says. */
void sums_add_up(builder *b, const partial_sums *parts, whole_sums into);

/* Emits them first. */
void sums_finish(builder *b, const partial_sums *parts, whole_sums into);

/* The tensor `result` is the sum or the maximum of `splits` parts of its size, in fp32. */
void splits_reduce(builder *b, uint32_t reduction, view parts, int64_t splits, int32_t result);

#endif
