/* What the tasks with a softmax share: the loss, its class weights, and the accuracy. */
#ifndef PLUGINS_LIB_TASK_CROSS_ENTROPY_H
#define PLUGINS_LIB_TASK_CROSS_ENTROPY_H

#include "scores.h"

#define CLASS_WEIGHTS_OPTION                                                                       \
    TH_OPTION("class_weights", TH_OPTION_TEXT,                                                     \
              "in the training loss: one number a class, or balanced", .max_items = 65536)

/* Checks that option, and asks for the counts that it needs. */
th_status class_weights_plan(const th_task_context *context, th_task_plan *plan, th_error *error);

typedef struct scoring {
    th_value scores;
    int64_t axis; /* of the classes */
    bool has_ignored_label;
    int64_t ignored_label;
} scoring;

/* Describes the loss, and the metric `accuracy`. The target has the scores' shape, with or without
 * the axis. */
void cross_entropy_describe(const th_objective *objective, scoring how);

/* Of `accuracy` or `perplexity`. */
double cross_entropy_measure(const char *metric, const th_totals *totals);

/* amounts and classes [G, R] -> [1, count]: each class's total. A group is summed apart, so that
 * fp32 does not stop counting at 2^24. */
th_value sum_by_class(th_value amounts, th_value classes, int64_t count);

#endif
