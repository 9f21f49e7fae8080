/* The layers and the optimizers from which the cases are made. */
#ifndef TESTS_BACKENDS_GRAPHS_H
#define TESTS_BACKENDS_GRAPHS_H

#include "cases.h"

case_layers conv, conv_relu, linear, linear_per_pixel;
case_layers norm, norm_relu, norm_activation, layer_norm;
case_layers relu, add_relu, activation, conv_activation_conv, flatten;
case_layers max_pool, window_pool, average_pool;
case_layers channel_scale, gated_product, excitation, dropped_branch;
case_layers concat, concat_rows, concat_forked, dense_block;
case_layers lstm, lstm_twice, last_step, embedding, embedding_twice;
case_layers dropout, conv_dropout, norm_dropout;

/* Operations that a backend may fuse. */
case_layers residual, forked, late_addend, shared_layers, inverted_residual, scaled_block, tangle;

case_layers plain_network, residual_network, dense_network, language_network, sequence_network;

/* Primitives, and some layers among them, drawn by the key `tangle`. */
case_layers random_graph;
test_case random_case(uint64_t seed);

void every_operation(const th_update *update);
void scaled_by_sums(const th_update *update);

#endif
