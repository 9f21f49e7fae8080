/* For each operation, the function that emits its steps. In each file a step's `run` stands above
 * the function that emits it, and its comment lists the operands in order. */
#ifndef CPU_OPERATIONS_H
#define CPU_OPERATIONS_H

#include "../plan/builder.h"
#include "ir/loss_head.h"
#include "ir/regions.h"

void lower_convolution(builder *b, const th_node *node);
void lower_convolution_backward_data(builder *b, const th_node *node);
void lower_convolution_backward_weights(builder *b, const th_node *node);
void lower_linear(builder *b, const th_node *node);
void lower_linear_backward_data(builder *b, const th_node *node);
void lower_linear_backward_weights(builder *b, const th_node *node);
void lower_batch_norm(builder *b, const th_node *node);
void lower_batch_norm_backward(builder *b, const th_node *node);
void lower_layer_norm(builder *b, const th_node *node);
void lower_layer_norm_backward(builder *b, const th_node *node);
void lower_activation(builder *b, const th_node *node);
void lower_activation_backward(builder *b, const th_node *node);
void lower_multiply(builder *b, const th_node *node);
void lower_multiply_backward(builder *b, const th_node *node);
void lower_stochastic_depth(builder *b, const th_node *node);
void lower_concat(builder *b, const th_node *node);
void lower_concat_backward(builder *b, const th_node *node);
void lower_add(builder *b, const th_node *node);
void lower_max_pool(builder *b, const th_node *node);
void lower_max_pool_backward(builder *b, const th_node *node);
void lower_average_pool(builder *b, const th_node *node);
void lower_reshape(builder *b, const th_node *node);
void lower_gather(builder *b, const th_node *node);
void lower_scatter_add(builder *b, const th_node *node);
void lower_batched_product(builder *b, const th_node *node);
void lower_dropout(builder *b, const th_node *node);
void lower_embedding(builder *b, const th_node *node);
void lower_embedding_backward(builder *b, const th_node *node);
void lower_last_step(builder *b, const th_node *node);
void lower_last_step_backward(builder *b, const th_node *node);
void lower_lstm(builder *b, const th_node *node);
void lower_lstm_backward(builder *b, const th_node *node);
void lower_softmax(builder *b, const th_node *node);
void lower_rotation(builder *b, const th_node *node);
void lower_attention(builder *b, const th_node *node);
void lower_attention_backward(builder *b, const th_node *node);
void lower_cross_entropy(builder *b, const th_node *node);
void lower_cross_entropy_backward(builder *b, const th_node *node);

void lower_region(builder *b, const region *found);
void lower_loss_head(builder *b, const loss_head *head);

/* Copies a tensor from one value to another. At least one of the layouts is PLAIN. */
void emit_move(builder *b, int32_t tensor, layout from, value_id origin, layout to,
               value_id target);

/* y = x weight' + bias, on PLAIN values: x [rows, inputs], weight [outputs, inputs]. */
typedef struct projection {
    int64_t rows, inputs, outputs;
} projection;

/* `bias` may be 0. */
void emit_projection(builder *b, projection size, value_id x, value_id weight, value_id bias,
                     value_id y);

/* Its gradients, each into a tensor. They emit nothing for TH_NO_TENSOR. */
void emit_input_gradient(builder *b, projection size, value_id dy, value_id weight, int32_t dx);
void emit_weight_gradient(builder *b, projection size, value_id dy, value_id x, int32_t dweight);
/* An LSTM has two biases, whose gradients are the same. */
void emit_bias_gradients(builder *b, projection size, value_id dy, int32_t dbias, int32_t twin);

/* Whether matrix products alone write the value. */
bool multiplication_writes(const builder *b, value_id result);

/* Makes the product that writes `result` add `addend` too, if it can. */
bool multiplication_take_addend(builder *b, value_id result, value_id addend);

/* For a weight that an embedding shares with a product: makes the former add its gradient to the
 * `other`, which then is the tensor `sum`, if it can. */
bool embedding_add_to(builder *b, value_id dweight, value_id other, int32_t sum);

/* Sums `dy` over all its pixels into `dbias`, unless that is TH_NO_TENSOR. */
void emit_channel_sums(builder *b, int32_t dy, int32_t dbias);

/* Adds up the parts of `sums`, which are two rows of padded channels, into a tensor or
 * TH_NO_TENSOR for each. */
void emit_totals(builder *b, value_id sums, int64_t channels, int32_t first, int32_t second);

/* A cheap step whose operands are the node's inputs, then, always third, its output, all in one
 * layout. */
step elementwise_step(builder *b, const th_node *node, void (*run)(const frame *at));

/* Of a node that is one, forward or backward. Otherwise, and for NULL, ACTIVATION_NONE. */
activation activation_of(const th_node *node);

/* Whether an element-wise node leaves the padding of pixels 0. */
bool keeps_padding(const builder *b, const th_node *node);

/* A tensor's pixels, as some of the channels of a value. */
typedef struct view {
    value_id value;
    channel_range at;
} view;

view view_of(builder *b, int32_t tensor);

/* Makes the batch norm, forward or backward, that computes `tensor` add `addend` too, if it can. */
bool batch_norm_take_addend(builder *b, int32_t tensor, int32_t addend);

/* Emits an activation together with the batch norm before it, if there is one. */
bool batch_norm_take_activation(builder *b, const th_node *node);

/* The pixels at hand of a step that has an `extent`, and their channels. */
static inline int64_t frame_pixels(const frame *at)
{
    return span_length(at->samples) * at->step->extent.height * at->step->extent.width;
}

static inline int64_t frame_channels(const frame *at)
{
    return kernels_padded(at->kernels, at->step->extent.channels);
}

#endif
