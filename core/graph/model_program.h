/* A model with its loss, as a program for one batch size. */
#ifndef CORE_GRAPH_MODEL_PROGRAM_H
#define CORE_GRAPH_MODEL_PROGRAM_H

#include "graph/graph.h"

/* The program's operands in a th_run. The first two outputs are one float each. */
enum {
    INPUT_SAMPLES,
    INPUT_TARGETS,
    INPUT_COUNT
};
enum {
    OUTPUT_LOSS_SUM,
    OUTPUT_CORRECT,
    OUTPUT_SCORES, /* [N, classes], where the graph `gives_scores` */
    OUTPUT_COUNT
};
enum {
    SCALAR_LOSS_WEIGHT
}; /* 1 / the rows of scores in the whole step */

typedef struct model_recipe {
    const th_model *model;
    const th_options *options;
    int64_t classes;
    th_shape sample; /* without the batch's dimension */
    double label_smoothing;
    const text_list *freeze; /* globs, or NULL */
    th_shape target;         /* of one sample; rank 0 for a class */
    int64_t vocabulary;
    bool (*claims)(const th_program *program, const th_node *node,
                   uint32_t precision); /* or NULL */
} model_recipe;

/* `kind` is TH_PROGRAM_TRAIN or TH_PROGRAM_EVALUATE. The first call fills `all`. */
th_status model_program_build(const model_recipe *recipe, uint32_t kind, int64_t batch_size,
                              variables *all, graph **program, th_error *error);

#endif
