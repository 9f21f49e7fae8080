/* Describes an exported program as our graph. */
#ifndef TORCH_INTERPRET_H
#define TORCH_INTERPRET_H

#include "call.h"

#define NO_GRADIENT_BLOCK "torch.ops.higher_order.wrap_with_set_grad_enabled"
#define AUTOCAST_BLOCK "torch.ops.higher_order.wrap_with_autocast"
#define MOST_BLOCK_DEPTH 16

/* The graph inside a node of those two kinds, or NULL. */
const json_t *node_inner_graph(const json_t *node);

/* Whether it only computes a size, which the program also records, or asserts something. */
bool node_is_passed_over(const call *op);

/* The caller binds the inputs, runs it and closes it. */
block block_open(interpreter *shared, const json_t *graph);
void block_run(block *in);
void block_close(block *in);

#endif
