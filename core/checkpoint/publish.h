/* Makes a stored checkpoint the run's latest, and removes those that are no longer wanted. */
#ifndef CORE_CHECKPOINT_PUBLISH_H
#define CORE_CHECKPOINT_PUBLISH_H

#include "checkpoint/attempt.h"

typedef struct publisher {
    attempt start;
    const char *folder;     /* the run's checkpoints/ */
    int64_t keep;           /* or KEEP_ALL */
    int64_t first_step;     /* where this start began */
    checkpoint_name spared; /* the user has named it */
    bool has_pruned;
} publisher;

/* The content of latest.json. */
typedef struct pointers {
    checkpoint_name latest;
    checkpoint_name best;
    bool best_is_stale; /* it is kept, but the latest is the run's result */
} pointers;

/* TH_CONFLICT where a later start has taken over. A failure to prune is only a warning. */
th_status publish_checkpoint(publisher *run, pointers next, th_error *error);

#endif
