/* Answers a signal to any rank at once, and gives the stop a deadline. */
#ifndef CORE_TRAIN_STOPPING_H
#define CORE_TRAIN_STOPPING_H

#include <trainhost/plugin.h>

/* From now on a signal leaves the run time to save. On the leader, the process ends where that has
 * made no progress for `timeout` seconds (base/stop.h). */
th_status stopping_begin(double timeout, th_error *error);

/* Answers a signal now, unless that is done, so that the answer cannot follow the last words. */
void stopping_acknowledge(void);

/* Once nothing is left that could hold the process up. It does nothing without the above. */
void stopping_end(void);

#endif
