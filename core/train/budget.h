/* The most memory that a rank takes of its machine. */
#ifndef CORE_TRAIN_BUDGET_H
#define CORE_TRAIN_BUDGET_H

#include "train/job.h"

typedef struct budget {
    uint64_t least; /* the backend, the data, the batches and one copy of the state */
    uint64_t most;  /* with all the copies, and whatever comes and goes */
    int snapshots;  /* the copies that may wait for the store, as far as the machine has room */
} budget;

/* Of a job that is built. */
budget budget_of(const job *work);

/* Refuses one that certainly does not fit. */
th_status budget_check(const job *work, th_error *error);

#endif
