/* Finds the checkpoint to read. The caller closes it, also after a failure. */
#ifndef CORE_CHECKPOINT_LOCATE_H
#define CORE_CHECKPOINT_LOCATE_H

#include "checkpoint/checkpoint.h"

/* In a checkpoints/ folder: the one that latest.json names or, with a warning, the newest that is
 * whole. TH_NOT_FOUND only where there definitely never was one. */
th_status locate_latest(checkpoint *saved, storage *stores, const char *folder, reading_depth depth,
                        th_error *error);

/* The one that latest.json calls the best, without the optimizer. */
th_status locate_best(checkpoint *saved, storage *stores, const char *folder, th_error *error);

/* The model that the run hands over: its best where it has one, else its latest. */
th_status locate_result(checkpoint *saved, storage *stores, const char *folder, th_error *error);

/* What a user names: a checkpoint, its state.json, a latest.json, or a run's folder. The last gives
 * its latest, but for READ_MODEL its result. */
th_status locate_url(checkpoint *saved, storage *stores, const char *url, reading_depth depth,
                     th_error *error);

#endif
