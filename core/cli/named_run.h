/* RUN on the command line: a run's folder, or else the run of -c. */
#ifndef CORE_CLI_NAMED_RUN_H
#define CORE_CLI_NAMED_RUN_H

#include "cli/command.h"
#include "config/run_config.h"
#include "runs/record.h"

/* Adds it to `one`, unread. TH_NOT_FOUND where the folder holds no run. The caller frees `one`,
 * also after a failure. */
th_status named_run_find(workspace *space, const arguments *given, run_records *one,
                         th_error *error);

/* Reads where the settings put the run; they own `place`. */
th_status named_run_place(workspace *space, run_config *place, th_error *error);

#endif
