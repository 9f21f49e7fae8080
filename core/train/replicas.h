/* Makes the other ranks copies of the leader, which alone reads the run's folder. Each call but
 * the first is a meeting, and does nothing for a single rank. */
#ifndef CORE_TRAIN_REPLICAS_H
#define CORE_TRAIN_REPLICAS_H

#include "train/position.h"

/* [run] rank_timeout. It is needed before the settings are checked, which then names a bad value.
 */
double replicas_timeout(const settings *all);

/* Joins the team, and shares out the cores. */
th_status replicas_join(workspace *space, th_error *error);

/* Refuses settings that differ from the leader's. */
th_status replicas_compare_settings(const job *work, th_error *error);

/* Gives all the leader's position and state. `status` is that of its loading them. */
th_status replicas_copy_start(job *work, th_status status, position *at, th_error *error);

/* Turns each rank's totals into those of all. */
th_status replicas_sum(double *totals, int64_t count, th_error *error);

#endif
