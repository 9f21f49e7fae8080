/* The graph builder, with which models and optimizers describe their arithmetic.
 *
 * The builder keeps its first error and turns every later call into nothing, so a description
 * needs no checks. Use it, and its scopes and values, only inside the `describe` call that got it.
 * helpers/layers.h and helpers/update.h wrap it in the usual names.
 */
#ifndef TRAINHOST_GRAPH_H
#define TRAINHOST_GRAPH_H

#include "base.h"
#include "operations.h"

typedef struct th_graph th_graph;

/* A tensor in the graph. */
typedef struct th_value {
    th_graph *graph;
    int64_t id;
} th_value;

/* A prefix of names, such as "layer1.0". */
typedef struct th_scope {
    th_graph *graph;
    int64_t id;
} th_scope;

typedef struct th_attribute {
    int64_t key; /* enum th_attribute_key */
    double value;
} th_attribute;

enum th_distribution {
    TH_INIT_DEFAULT = 0,  /* a layer helper picks PyTorch's default; elsewhere zeros */
    TH_INIT_CONSTANT = 1, /* a */
    TH_INIT_UNIFORM = 2,  /* from a to b */
    TH_INIT_NORMAL = 3,   /* mean a, standard deviation b */
};

typedef struct th_initializer {
    int64_t distribution; /* enum th_distribution */
    double a;
    double b;
} th_initializer;

enum th_role {
    TH_ROLE_PARAMETER = 1, /* trained */
    TH_ROLE_BUFFER = 2,    /* saved with the weights, but not trained */
    TH_ROLE_COUNTER = 3,   /* one int64: the training passes so far; no operation can read it */
};

struct th_graph {
    uint32_t size;
    uint32_t reserved;

    /* The scope `name` inside `parent`. */
    th_scope (*scope)(th_scope parent, const char *name);

    /* Declares a stored tensor. Declaring a name again, with the same shape, shares it. */
    th_value (*variable)(th_scope scope, const char *name, uint32_t role, const th_shape *shape,
                         const th_initializer *initializer);

    /* Adds an operation of operations.h and returns its output. */
    th_value (*apply)(th_graph *graph, uint32_t operation, const th_value *inputs,
                      uint32_t input_count, const th_attribute *attributes,
                      uint32_t attribute_count);

    /* After an error every dimension reads as 1. */
    th_shape (*shape)(th_value value);

    /* Refuses the description, with a message for the user. */
    void (*refuse)(th_graph *graph, const char *message);

#if TH_TARGET_SDK >= 2
    /* A tensor of fp32 that is neither trained nor stored. It copies the values. What depends on
     * constants alone is computed once, while the graph is built. */
    th_value (*constant)(th_graph *graph, const th_shape *shape, const float *values);

    /* Output `index` of the operation whose first output is `first`. */
    th_value (*output)(th_value first, uint32_t index);
#endif
};

#endif
