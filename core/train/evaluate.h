#ifndef CORE_TRAIN_EVALUATE_H
#define CORE_TRAIN_EVALUATE_H

#include "train/class_scores.h"

/* The task's metrics, in the objective's order. */
typedef struct evaluation {
    uint32_t count;
    metric metrics[MOST_METRICS];
    double values[MOST_METRICS];
    class_scores classes;
} evaluation;

/* Scores [eval] once. STATUS_STOPPED where a signal cuts it short. After a success the
 * caller frees `classes`. */
th_status evaluate(job *work, evaluation *scored, th_error *error);

/* Whether `score` beats `best`, which is NaN where there is none yet. A NaN beats nothing. */
bool evaluate_is_better(const metric *by, double score, double best);

/* The index of the metric that the key names, or -1. */
int evaluate_find_metric(const job *work, const options *section, const char *key);

/* Sets each in an object, by its name. */
void evaluate_to_json(const evaluation *scored, json_t *into);

#endif
