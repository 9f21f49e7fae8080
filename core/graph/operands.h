/* Checks the inputs and attributes that a description gives an operation. */
#ifndef CORE_GRAPH_OPERANDS_H
#define CORE_GRAPH_OPERANDS_H

#include "graph/graph.h"
#include "ir/table.h"

/* Fills in the node's inputs, as floats where the row wants those. */
th_status operands_take_inputs(graph *built, const operation *row, const th_value *inputs,
                               uint32_t count, th_node *node, th_error *error);

/* Then its attributes, with the defaults of those that are not given. */
th_status operands_take_attributes(const graph *built, const operation *row,
                                   const th_attribute *given, uint32_t count, th_node *node,
                                   th_error *error);

#endif
