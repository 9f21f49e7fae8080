/* A run keeps what its stores have pinned, such as a branch's commit, in its identity. So each
 * start, and each rank, reads what the first start read. */
#ifndef CORE_TRAIN_RUN_PINS_H
#define CORE_TRAIN_RUN_PINS_H

#include "train/workspace.h"

/* A meeting, before anything that the settings name is read. Where they name a store that pins,
 * all ranks get the run's pins, or on a first start the leader's. */
th_status run_pins_settle(workspace *space, th_error *error);

/* A meeting that gives all ranks what the leader has pinned since, as for the shards of an index.
 */
th_status run_pins_share(storage *stores, th_status status, th_error *error);

/* Puts the stores' pins into an identity, or hands those of one, which may be NULL, to the stores.
 */
void run_pins_record(storage *stores, json_t *identity);
void run_pins_restore(storage *stores, const json_t *identity);

/* TH_RETRY where a start that began the run meanwhile has pinned a name otherwise. */
th_status run_pins_check(storage *stores, const json_t *identity, th_error *error);

#endif
