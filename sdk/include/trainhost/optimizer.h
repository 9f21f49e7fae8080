/* An optimizer describes its update as a graph, so it runs on every backend and the host saves
 * its state. It declares the option `lr`, which the host schedules, and may declare
 * `weight_decay`, from which the host exempts parameters. The host also clips and freezes. */
#ifndef TRAINHOST_OPTIMIZER_H
#define TRAINHOST_OPTIMIZER_H

#include "graph.h"
#include "options.h"

#define TH_MAX_SCALARS 16

/* The update of one parameter. */
typedef struct th_update th_update;
struct th_update {
    uint32_t size;
    uint32_t reserved;
    const th_options *options;
    const char *name; /* the parameter's */
    th_value parameter;
    th_value gradient;
    double weight_decay; /* the option's value, or 0 where this parameter is exempt */

    /* A value of rank 0: what `compute_scalars` puts at `index` in each step. */
    th_value (*scalar)(const th_update *update, uint32_t index);

    /* State of the parameter's shape, filled with `initial` at first and saved as NAME.`name`. */
    th_value (*state)(const th_update *update, const char *name, double initial);

    /* Gives the parameter or a state its next value. Reads see the old value wherever they are. */
    void (*assign)(const th_update *update, th_value target, th_value next);
#if TH_TARGET_SDK >= 2
    /* The product of two matrices, each transposed first where that is asked for. */
    th_value (*product)(const th_update *update, th_value a, uint32_t transposes_a, th_value b,
                        uint32_t transposes_b);

    int64_t cycles_momentum; /* 1 where each step brings its own, in place of the option's */
#endif
};

typedef struct th_optimizer_step {
    uint32_t size;
    uint32_t reserved;
    const th_options *options;
    int64_t step; /* from 1 */
    double rate;  /* `lr` after the schedule */
#if TH_TARGET_SDK >= 2
    int64_t cycles_momentum; /* as in th_update */
    double momentum;         /* the schedule's, where it does */
#endif
} th_optimizer_step;

#if TH_TARGET_SDK >= 2
enum th_optimizer_flag {
    TH_OPTIMIZER_CYCLES_MOMENTUM = 1, /* heeds `cycles_momentum` */
    TH_OPTIMIZER_OF_MATRICES = 2,     /* gets only parameters of rank 2 */
};
#endif

typedef struct th_optimizer {
    uint32_t size;
    uint32_t reserved;

    /* Main thread, once for each trained parameter. */
    void (*describe)(const th_update *update);

    /* Main thread, before each update. Fills up to TH_MAX_SCALARS scalars, which start as 0. */
    void (*compute_scalars)(const th_optimizer_step *step, double *scalars);
#if TH_TARGET_SDK >= 2
    uint64_t flags; /* enum th_optimizer_flag */
#endif
} th_optimizer;

#endif
