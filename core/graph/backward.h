#ifndef CORE_GRAPH_BACKWARD_H
#define CORE_GRAPH_BACKWARD_H

#include "graph/graph.h"

/* Adds the backward pass of the nodes so far, given the gradient of their `output`. It leaves out
 * what no trained parameter needs, and puts each parameter's gradient in its place. */
void backward_derive(graph *built, int32_t output, int32_t output_gradient);

#endif
