/* A program under construction, and the builder through which plugins add to it. */
#ifndef CORE_GRAPH_GRAPH_H
#define CORE_GRAPH_GRAPH_H

#include "graph/variables.h"

#define NO_VARIABLE (-1)

typedef struct pair_of_outputs {
    int32_t first, second;
} pair_of_outputs;

typedef struct graph {
    th_graph builder; /* first, so that a th_graph * is a graph * */
    uint32_t kind;    /* enum th_program_kind */
    variables *variables;
    const text_list *freeze;
    int64_t samples; /* in the batch */
    /* Which composites stay whole, as a backend says; at first `claims_layers`. */
    bool (*claims)(const th_program *program, const th_node *node, uint32_t precision);
    uint32_t precision;
    LIST(th_tensor) tensors;
    LIST(int64_t) tensor_variables; /* for each tensor, its variable or NO_VARIABLE */
    LIST(th_node) nodes;
    LIST(th_node) described; /* the operations as they were asked for, before any is decomposed */
    text_list scopes;        /* each "" or ending in '.' */
    const char *layer;       /* the last one with weights, to place an error */
    const th_node *origin;   /* that is being decomposed or differentiated, or NULL */
    LIST(pair_of_outputs) pairs;
    /* For each tensor up to the backward pass's last: the forward result whose gradient it helps to
     * pass on, or TH_NO_TENSOR. */
    LIST(int32_t) derived_for;
    int64_t dropouts; /* so far */
    pool names;       /* and the constants' values */
    th_status status; /* the first error */
    th_error error;
    th_program program; /* after graph_finish */
} graph;

graph *graph_new(uint32_t kind, variables *all);
void graph_free(graph *built);

/* Drops the nodes that nothing needs and hands the graph over with its `program` set, or frees it
 * and returns its first error. */
th_status graph_finish(graph *built, graph **finished, th_error *error);

/* Of what a finished graph computes: not of where its tensors lie, nor of its layers' names. */
uint32_t graph_hash(const graph *built);

/* Keeps the first error. */
TH_PRINTF(2, 3) void graph_fail(graph *built, const char *format, ...);

/* Whether there is no error so far, and the value is one of this graph's. */
bool graph_accepts(graph *built, th_value value);

static inline th_value graph_value(graph *built, int32_t tensor)
{
    return (th_value){&built->builder, tensor};
}

/* For the host's own additions, which are not checked. The shape goes by value, since adding a
 * tensor moves the others. */
int32_t graph_add_tensor(graph *built, th_shape shape, int64_t place, int64_t at);
void graph_add_node(graph *built, const th_node *node);
void graph_add_copy(graph *built, int32_t from, int32_t to);

/* The graph so far. It holds until something is added. */
th_program graph_as_program(const graph *built);

/* Brings a tensor's value to an output or among the gradients, by a copy if need be. Only once
 * all its readers have been added, those of the backward pass too. */
void graph_place(graph *built, int32_t tensor, int64_t place, int64_t at);

/* NULL unless the tensor is a constant. */
static inline const float *graph_constant_values(const graph *built, int32_t tensor)
{
    return built->tensors.items[tensor].values;
}

/* The one tensor that stands for a variable in this graph. */
int32_t graph_variable_tensor(graph *built, int64_t index);

/* The variable that a tensor stands for, or NULL. */
variable *graph_tensor_variable(const graph *built, int32_t tensor);

#endif
