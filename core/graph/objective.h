/* What a task has described in one program: its sums and its metrics.
 *
 * Totals are an array of doubles, which holds the sums one after the other. A training program puts
 * its sums behind the gradients, so that microbatches and ranks add them up as they do those. */
#ifndef CORE_GRAPH_OBJECTIVE_H
#define CORE_GRAPH_OBJECTIVE_H

#include "graph/graph.h"

#define MOST_METRICS 32
#define MOST_TRAINING_TOTALS TH_FETCH_FLOATS
#define METRIC_NAME_BYTES 64
#define TRAIN_PREFIX "train/"
#define EVAL_PREFIX "eval/"

/* The first sums, and so the first totals. */
enum {
    SUM_SAMPLES,
    SUM_LOSS,
    SUM_COUNT
};

/* The first metric. */
enum {
    METRIC_LOSS
};

/* A task's plugin, set up for a run. */
typedef struct bound_task {
    const th_task *table;
    th_task_context context;
    th_task_plan plan;
} bound_task;

typedef struct objective_sum {
    char name[METRIC_NAME_BYTES];
    int64_t first, count; /* among the totals */
    int32_t tensor;
    float *constant; /* its values where they do not depend on the samples; else it has `at` */
    int64_t at;      /* in training, floats after the gradients; else the index of an output */
} objective_sum;

typedef struct metric {
    char logged[METRIC_NAME_BYTES]; /* with its prefix */
    uint32_t better;                /* enum th_better; 0 for neither */
} metric;

/* Zeroed, it is empty. */
typedef struct objective {
    const bound_task *task;
    LIST(objective_sum) sums;
    LIST(metric) metrics;
    int64_t totals;

    /* Of training. The backward pass gives the gradient of the loss's sum over this many for each
     * sample of the step. Where the loss's count is not constant, the update corrects that by the
     * count that was expected, over the true one. */
    double count_per_sample;
    int64_t expected_at;
    int64_t summed_floats; /* after the gradients */
} objective;

/* These two record what a task's th_objective is told. A fault fails the graph. */
void objective_add_sum(objective *all, graph *built, const char *name, th_value value);
void objective_add_metric(objective *all, graph *built, const char *name, uint32_t better);

/* Around the task's description: the host's own sums and metrics, and the loss. */
void objective_begin(objective *all, graph *built, const bound_task *task);
void objective_set_loss(objective *all, graph *built, th_value sum, th_value count);
void objective_end(objective *all, graph *built);

/* Gives the sums their places. In training that follows the backward pass, and `expected` is the
 * likeliest count for a sample. An evaluation's outputs start at `first_output`. */
void objective_place_for_training(objective *all, graph *built, int64_t expected);
void objective_place_for_evaluation(objective *all, graph *built, int64_t first_output);

void objective_free(objective *all);

static inline bool objective_count_is_constant(const objective *all)
{
    return all->sums.items[SUM_COUNT].constant != NULL;
}

/* Whether two batch sizes have given the same. */
bool objective_agrees(const objective *one, const objective *other);

/* After any run: adds the sums that are constant. */
void objective_add_constants(const objective *all, double *totals);

/* Of training: sets the others from the floats behind the gradients. */
void objective_take_summed(const objective *all, const float *summed, double *totals);

/* Of an evaluation: points a th_run's outputs into `values`, a float for each total; and after the
 * run adds those. */
void objective_point_outputs(const objective *all, float *values, void **outputs);
void objective_add_outputs(const objective *all, void *const *outputs, double *totals);

/* A metric's name without its prefix. */
static inline const char *metric_name(const metric *one)
{
    return strchr(one->logged, '/') + 1;
}

/* The index of the metric that is logged under this name, or -1. The name may be NULL. */
int objective_find_metric(const objective *all, const char *logged);

/* "eval/loss, eval/f1": the metrics that can be better or worse. The caller frees it. */
char *objective_list_scores(const objective *all);

double objective_measure(const objective *all, size_t index, const double *totals);

/* Where the task has `measure_class`. */
double objective_measure_class(const objective *all, const char *name, int64_t number,
                               const double *totals);

#endif
