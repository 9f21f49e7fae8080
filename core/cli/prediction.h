/* What the task prints for one sample. */
#ifndef CORE_CLI_PREDICTION_H
#define CORE_CLI_PREDICTION_H

#include "train/job.h"

/* `outputs` are those of the job's engine for a batch, of which this is sample `index`. The caller
 * releases the object. */
th_status prediction_describe(const job *work, float *const *outputs, int64_t index, int64_t top,
                              json_t **described, th_error *error);

/* A file's very name, for a script to open, unless JSON cannot hold it. */
json_t *prediction_name(const char *url);

#endif
