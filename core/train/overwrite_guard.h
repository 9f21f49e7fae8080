/* A start does not replace files that are not its run's. */
#ifndef CORE_TRAIN_OVERWRITE_GUARD_H
#define CORE_TRAIN_OVERWRITE_GUARD_H

#include "train/job.h"

/* The first line of a stored config.ini. */
#define CONFIG_MARK "; Written by trainhost at each start."

/* For a start that finds no checkpoint of its own. `is_first`: nor any attempt. */
th_status overwrite_guard_check(const job *work, bool is_first, th_error *error);

#endif
