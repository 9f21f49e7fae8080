/* Trades time for memory: a training program keeps few activations, and computes the others again
 * for its backward pass. */
#ifndef CORE_GRAPH_RECOMPUTE_H
#define CORE_GRAPH_RECOMPUTE_H

#include "graph/graph.h"

/* Rewrites a finished training graph, once, and sets its `program` anew. Its own nodes keep their
 * order and their results. The cuts depend on the graph alone; one too short to cut stays as it is.
 */
void recompute_activations(graph *built);

#endif
