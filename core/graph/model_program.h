/* A model, with its task or alone, as a program for one batch size. */
#ifndef CORE_GRAPH_MODEL_PROGRAM_H
#define CORE_GRAPH_MODEL_PROGRAM_H

#include "graph/lora.h"
#include "graph/objective.h"

#define MOST_MODEL_INPUTS 8
#define PORT_NAME_BYTES 64

/* An input or an output. */
typedef struct model_port {
    char name[PORT_NAME_BYTES];
    th_shape shape;
} model_port;

/* Of an output that has the batch's dimension: the shape without it. */
static inline th_shape model_port_sample(const model_port *output)
{
    th_shape one = {TH_FLOAT32, MAX(output->shape.rank, 1) - 1, {0}};
    memcpy(one.dims, output->shape.dims + 1, one.rank * sizeof *one.dims);
    return one;
}

typedef struct model_recipe {
    const th_model *model;
    const void *loaded; /* by the model's `load`, or NULL */
    const th_options *options;
    int64_t classes;
    int64_t vocabulary;
    text_list freeze; /* globs */
    lora_recipe lora;

    /* Of one sample. Without a target its type is 0. */
    int input_count;
    model_port inputs[MOST_MODEL_INPUTS];
    th_shape target;

    const bound_task *task;
    bool is_alone;      /* the task adds nothing, and there is no backward pass */
    bool gives_outputs; /* beside an evaluation's sums; a model alone always does */

    const th_backend *backend; /* whose claims count; NULL keeps the layers whole */
    uint32_t precision;
} model_recipe;

/* In a th_run, the inputs are the recipe's and then any target. The outputs are the model's, where
 * it gives them, and then the objective's. Training has one scalar, the gradient of the loss's
 * sum. */
typedef struct model_program {
    graph *graph;
    int input_count;
    model_port inputs[MOST_MODEL_INPUTS]; /* with the batch's dimension, as the outputs are */
    LIST(model_port) outputs;
    size_t layer_count;  /* the first of the graph's `described`, which are the model's */
    objective objective; /* empty for a model alone */
} model_program;

/* `kind` is TH_PROGRAM_TRAIN or TH_PROGRAM_EVALUATE. The first call fills `all`. An evaluation of a
 * model alone has no target, nor any loss that the model computes from it. */
th_status model_program_build(const model_recipe *recipe, uint32_t kind, int64_t batch_size,
                              variables *all, model_program *made, th_error *error);
void model_program_free(model_program *made);

/* What a backend needs room for: the gradients, and the sums behind them. */
static inline int64_t model_program_gradient_floats(const model_program *made)
{
    return made->graph->variables->gradient_floats + made->objective.summed_floats;
}

#endif
