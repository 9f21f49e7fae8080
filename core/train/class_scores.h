/* The scores that a task gives each class in an evaluation. */
#ifndef CORE_TRAIN_CLASS_SCORES_H
#define CORE_TRAIN_CLASS_SCORES_H

#include "train/job.h"

#define MOST_CLASS_METRICS 8

typedef struct scored_class {
    int64_t number, support;
    double values[MOST_CLASS_METRICS];
} scored_class;

/* Without items where the task gives none. Use free(items). */
typedef struct class_scores {
    const char *const *metrics; /* the task's */
    int metric_count;
    scored_class *items; /* by number, until they are ranked */
    size_t count, capacity;
} class_scores;

static inline bool task_scores_classes(const th_task *table)
{
    return table->class_metrics && *table->class_metrics && table->measure_class;
}

class_scores class_scores_measure(const objective *described, const double *totals);

/* Orders them by the first metric, the worst first, and those without support last. Returns how
 * many do far worse than the rest: their score is under half of the others' mean. */
size_t class_scores_rank(class_scores *all);

/* A sentence that names those, or an empty text. */
typedef struct weak_classes {
    char text[1200];
} weak_classes;

/* It ranks them. */
weak_classes class_scores_name_weak(class_scores *all, const job *work);

/* A list with an object for each. */
json_t *class_scores_to_json(const class_scores *all, const job *work);

#endif
