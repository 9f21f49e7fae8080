/* trainhost -n N: starts the ranks through the launcher, and stands in for them.
 *
 * The launcher answers SIGTERM by killing its ranks, and a rank's exit status by a lecture. So both
 * go around it: signals go straight to rank 0, which sends the exit status straight back. */
#ifndef CORE_RANKS_SUPERVISOR_H
#define CORE_RANKS_SUPERVISOR_H

#include "plugin/registry.h"

/* While this is the only thread. Runs the command line `words`, which ends with NULL, as `count`
 * ranks. Returns STATUS_PASSED_ON plus their exit status, unless they cannot be started. Once that
 * is known, the launcher has at most `timeout` seconds to end. */
th_status supervisor_run(registry *plugins, int count, double timeout, char *const *words,
                         th_error *error);

/* For the ranks; without a supervisor these do nothing. */

/* The rank dies with the launcher, and writes straight to the supervisor's terminal. */
void supervisor_follow(void);

/* From now on the leader takes the signals; until then one ends all ranks at once. */
void supervisor_greet(bool is_leader);

/* Returns the status for the process to exit with. */
int supervisor_report(int exit_status, bool is_leader);

#endif
