/* What a resume would prune: it spares that, or says so beforehand. */
#ifndef CORE_TRAIN_RESUME_NOTICES_H
#define CORE_TRAIN_RESUME_NOTICES_H

#include "train/position.h"

/* For a start that has restored `saved` into `at`. The job may take over its `keep` and `best`. */
void resume_notices_give(job *work, const checkpoint *saved, position *at);

/* The name of the checkpoint that [checkpoint] resume gives, or zeroed. */
checkpoint_name resume_checkpoint_name(const job *work);

#endif
