/* Fits a job's task to its data and its model. */
#ifndef CORE_TRAIN_TASK_H
#define CORE_TRAIN_TASK_H

#include "train/job.h"

/* Once the shapes are known: settles the classes, and the task where the settings name none. */
th_status task_bind(job *work, th_error *error);

/* Then, to train or to evaluate: gets the task's plan, and what that asks for. A meeting. */
th_status task_plan(job *work, th_error *error);

/* In place of those two, to read the data alone: tells the splits the label that is not scored.
 * What is wrong with the task's settings is left for a run to report. */
void task_find_ignored_label(job *work);

/* Once the engine is open: holds the targets to the classes, unless they are weights. */
th_status task_check_targets(job *work, th_error *error);

/* Fills in its `plan`, and checks that. */
th_status task_ask_for_plan(bound_task *task, th_error *error);

#endif
