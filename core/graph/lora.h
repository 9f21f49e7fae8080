/* LoRA: a linear layer's weight W stays, and the layer computes with W + scale * B A. */
#ifndef CORE_GRAPH_LORA_H
#define CORE_GRAPH_LORA_H

#include "graph/graph.h"

/* What follows a layer's name, as in PEFT's files. */
#define LORA_WEIGHT ".weight"
#define LORA_A ".lora_A.weight" /* [rank, in] */
#define LORA_B ".lora_B.weight" /* [out, rank] */

typedef struct lora_recipe {
    text_list layers; /* globs; none for no LoRA */
    text_list whole;  /* the names of the variables that are trained as they are */
    int64_t rank;
    double alpha;
} lora_recipe;

/* Adds the adapters to the variables of a model that was described without, and freezes the rest.
 * Later descriptions use them. */
th_status lora_attach(const graph *plain, const lora_recipe *recipe, th_error *error);

/* The result of a node that a model has asked for, with its adapter's share if it has one. */
th_value lora_adapt(graph *built, const th_node *node);

/* The name of the layer that has this weight, and then `suffix`. The caller frees it. */
char *lora_name(const char *weight, const char *suffix);

typedef struct lora_factors {
    const float *a, *b;
    int64_t rank, in, out;
    double scale;
    bool is_transposed;
} lora_factors;

/* Adds scale * B A to `count` of the weight's values, from `first` on. */
void lora_merge(const lora_factors *of, int64_t first, int64_t count, float *values);

#endif
