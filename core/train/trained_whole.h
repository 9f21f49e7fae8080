/* What a LoRA run trains beside its adapters: the layers that start afresh. */
#ifndef CORE_TRAIN_TRAINED_WHOLE_H
#define CORE_TRAIN_TRAINED_WHOLE_H

#include "checkpoint/weights.h"
#include "train/job.h"

/* Sets `config.trained_whole`, once the data is read. A run that has begun keeps that of its
 * identity, `stored`. Else the leader looks at [model] weights, and leaves them open in `first`. It
 * is a meeting. */
th_status trained_whole_find(job *work, const json_t *stored, weights *first, th_error *error);

#endif
