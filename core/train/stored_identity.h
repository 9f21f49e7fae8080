#ifndef CORE_TRAIN_STORED_IDENTITY_H
#define CORE_TRAIN_STORED_IDENTITY_H

#include "config/run_config.h"
#include "storage/storage.h"

/* For a run without an attempt: the identity of the checkpoint that it goes on from, or NULL. */
th_status stored_identity_of_checkpoint(storage *stores, const run_config *config, json_t **stored,
                                        th_error *error);

#endif
