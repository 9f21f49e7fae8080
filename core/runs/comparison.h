#ifndef CORE_RUNS_COMPARISON_H
#define CORE_RUNS_COMPARISON_H

#include "runs/record.h"

/* Prints runs that have been read, with the settings that differ between them: as a table, or as
 * a list of record_describe's objects with "settings". */
void comparison_print(const run_records *all, bool as_json);

/* "10/938" from such an object; the step alone where the total is unknown. */
phrase comparison_step(const json_t *described);

#endif
