#ifndef CORE_RUNS_SEARCH_H
#define CORE_RUNS_SEARCH_H

#include "runs/record.h"

/* Adds the runs at and below the URL, sorted by name and yet to be read. It lists folder by folder,
 * so the checkpoints and logs cost nothing. TH_NOT_FOUND where there is nothing at all. */
th_status search_runs(storage *stores, const char *url, run_records *found, th_error *error);

#endif
