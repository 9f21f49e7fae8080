/* A permute of a permute, or a reshape of a reshape, is one. */
#ifndef CORE_GRAPH_VIEWS_H
#define CORE_GRAPH_VIEWS_H

#include "graph/graph.h"

/* Makes such a node read what the earlier one reads, and says whether it did. */
bool views_merge(const graph *built, th_node *node);

bool views_keeps_order(const th_node *permute);

#endif
