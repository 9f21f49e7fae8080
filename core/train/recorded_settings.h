/* The settings that weights carry in their metadata, so that they can be used without a run.ini. */
#ifndef CORE_TRAIN_RECORDED_SETTINGS_H
#define CORE_TRAIN_RECORDED_SETTINGS_H

#include "train/job.h"

#define SETTINGS_KEY "settings" /* a JSON object of "section.key": "value" */

/* The text of that member: the options of the model, of the task, and of a data set that `predict`
 * reads with. It names no URL, so it does not depend on where a run's files are. */
json_t *recorded_settings_describe(const job *work, const split *data);

/* In place of job_open, for settings that come from no file: first fills those that are unset from
 * the metadata of the weights at `url`. Those may be a stranger's, so they set nothing of a store,
 * and name no file. */
th_status recorded_settings_open_job(job *work, workspace *space, const json_t *metadata,
                                     const char *url, th_error *error);

#endif
