/* An optimizer's update of a group's trained parameters, as one program. */
#ifndef CORE_GRAPH_UPDATE_PROGRAM_H
#define CORE_GRAPH_UPDATE_PROGRAM_H

#include "graph/objective.h"

typedef struct update_recipe {
    const th_optimizer *optimizer;
    const th_options *options;
    double clip_norm;          /* 0 for none */
    const text_list *no_decay; /* globs, or NULL */
    double weight_decay;
    const objective *objective; /* of training; NULL where the gradients are final */
    size_t group, clip_group;   /* of the variables that it updates, and that its norm is over */
    bool cycles_momentum;
} update_recipe;

/* Once a group, after a training program has shown which parameters are trained. It adds the
 * optimizer's state to `all`. The program's scalars are those of the optimizer's `compute_scalars`.
 */
th_status update_program_build(const update_recipe *recipe, variables *all, graph **program,
                               th_error *error);

/* A program that puts the L2 norm of all gradients behind the objective's summed floats. */
th_status norm_program_build(const objective *of, variables *all, graph **program, th_error *error);

#endif
