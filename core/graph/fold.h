/* Constants, and computing what depends on them alone while the graph is built. */
#ifndef CORE_GRAPH_FOLD_H
#define CORE_GRAPH_FOLD_H

#include "graph/graph.h"

/* The caller fills in the values. */
th_status fold_add_constant(graph *built, th_shape shape, int32_t *tensor, float **values,
                            th_error *error);

bool fold_has_constant_inputs(const graph *built, const th_node *node);

/* Sets the node's output to a constant of its result, if that can be had and is worth its memory.
 */
th_status fold_node(graph *built, th_node *node, th_shape result, th_error *error);

#endif
