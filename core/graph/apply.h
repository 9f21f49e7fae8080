/* Adds an operation to a graph: as a node, as a constant, or as its decomposition. */
#ifndef CORE_GRAPH_APPLY_H
#define CORE_GRAPH_APPLY_H

#include "graph/graph.h"
#include "ir/table.h"

/* th_graph.apply */
th_value apply_operation(th_graph *builder, uint32_t code, const th_value *inputs,
                         uint32_t input_count, const th_attribute *attributes,
                         uint32_t attribute_count);

/* The node must not lie among the graph's, which move. */
application apply_describe(graph *built, const th_node *node);

#endif
