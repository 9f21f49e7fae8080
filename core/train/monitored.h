/* The metrics by which a run chooses its best checkpoint and its schedule sets the rate. */
#ifndef CORE_TRAIN_MONITORED_H
#define CORE_TRAIN_MONITORED_H

#include "train/job.h"

/* Once the engine is open: refuses those that its evaluations will not give. */
th_status check_monitored_metrics(const job *work, th_error *error);

#endif
