/* Reads [train], and [eval] with what it inherits. */
#ifndef CORE_CONFIG_SPLITS_H
#define CORE_CONFIG_SPLITS_H

#include "config/run_config.h"

/* After the backend, the schedule and the training batch size. */
void splits_read(run_config *config, settings *all, registry *plugins);

/* Over all ranks and their devices; 0 where the section gives none. */
int64_t splits_batch_size(const run_config *config, options *section);

#endif
