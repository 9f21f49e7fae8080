/* Each class's scores, from three sums of an evaluation. */
#ifndef PLUGINS_LIB_TASK_BY_CLASS_H
#define PLUGINS_LIB_TASK_BY_CLASS_H

#include "scores.h"

/* Each has a number a class: how often it is in both the target and the prediction, in the target,
 * and in the prediction. */
void by_class_describe(const th_objective *objective, th_value hits, th_value actual,
                       th_value predicted);

/* A th_task's `measure_class`, for precision, recall, f1 and iou. As in scikit-learn, 0/0 is 0. */
double by_class_measure(const char *metric, int64_t number, const th_totals *totals);

/* Whether the class is in any target or prediction. */
bool by_class_occurs(int64_t number, const th_totals *totals);

/* The first of the highest among `count` scores, which lie `stride` apart. */
int64_t best_class(const float *scores, int64_t count, int64_t stride);

#endif
