/* What SageMaker lays out in a training container, as a run's settings. */
#ifndef CORE_CLI_SAGEMAKER_JOB_H
#define CORE_CLI_SAGEMAKER_JOB_H

#include "base/json.h"
#include "config/settings.h"
#include "plugin/registry.h"
#include "sagemaker_pipe.h"

/* Zeroed, it is empty. */
typedef struct sagemaker_job {
    const char *root; /* /opt/ml */
    json_t *channels; /* inputdataconfig.json */
    size_t hosts;
    const char *config; /* the hyperparameters of these names, or NULL */
    const char *ranks;
    double grace;        /* in seconds */
    text_list overrides; /* the others, as section.key=value */
    spool pipes;
    pool memory;
} sagemaker_job;

/* SAGEMAKER_BASE_DIR, or /opt/ml. */
const char *sagemaker_root(void);

/* Also sets SM_CHANNEL_<NAME> for each channel, so the process must have one thread. The caller
 * frees the job, also after a failure. */
th_status sagemaker_job_read(sagemaker_job *job, th_error *error);
void sagemaker_job_free(sagemaker_job *job);

/* Points the output and the sources at the container's folders, and reads the sources that are
 * pipes. A channel that cannot be a source becomes a problem of the settings. */
th_status sagemaker_job_place(sagemaker_job *job, settings *all, registry *plugins,
                              th_error *error);

#endif
