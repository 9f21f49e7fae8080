/* What a start would replace or prune: it spares that, refuses, or says so beforehand. */
#ifndef CORE_TRAIN_CUSTODY_H
#define CORE_TRAIN_CUSTODY_H

#include "train/position.h"

/* The first line of a stored config.ini. */
#define CONFIG_MARK "; Written by trainhost at each start."

/* For a start that finds no checkpoint of its own. `is_first`: nor any attempt. */
th_status custody_begin(const job *work, bool is_first, th_error *error);

/* For one that has restored `saved` into `at`. The job may take over its `keep` and its `best`. */
void custody_resume(job *work, const checkpoint *saved, position *at);

/* The name of the checkpoint that [checkpoint] resume gives, or zeroed. */
checkpoint_name custody_resume_name(const job *work);

#endif
