/* An exponential moving average of the weights, as a program that follows the optimizer's. */
#ifndef CORE_GRAPH_AVERAGE_PROGRAM_H
#define CORE_GRAPH_AVERAGE_PROGRAM_H

#include "graph/graph.h"

/* Once, after the updates and before any evaluation. The average of each variable that training
 * changes takes over its name, so that is what is evaluated and stored as the model; the value that
 * training goes on with joins the optimizer's state. The program's scalar is that value's share. */
th_status average_program_build(variables *all, graph **program, th_error *error);

#endif
