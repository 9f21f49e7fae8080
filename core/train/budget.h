/* The most memory that a rank takes of its machine, and what it does where that is too much. */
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

/* Whether the engine is to recompute activations however much memory there is: where [run]
 * recompute says so, or so that a run goes on as it was. */
bool budget_recomputes_anyway(const job *work);

/* Takes the status of `engine_open`. Where any rank's machine or device is too small for the run,
 * all recompute, if [run] recompute lets them. It is a meeting. */
th_status budget_make_room(job *work, th_status opened, th_error *error);

#endif
