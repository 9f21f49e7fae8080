/* How often each class is in a split's targets, for a task that balances them. */
#ifndef CORE_DATA_CLASS_COUNTS_H
#define CORE_DATA_CLASS_COUNTS_H

#include "data/split.h"

/* A meeting, between streams. Fills `classes` counts: the data set's own, or else it reads the
 * shards that are not at hand. Other labels are left out. TH_UNSUPPORTED where a target is not
 * stored as classes' numbers. */
th_status class_counts_find(split *data, int64_t classes, int64_t *counts, th_error *error);

#endif
