/* A start shows that it is alive by rewriting heartbeat.json. Others judge by seeing that change,
 * never by its time, since clocks differ. A process has one heartbeat. */
#ifndef CORE_CHECKPOINT_HEARTBEAT_H
#define CORE_CHECKPOINT_HEARTBEAT_H

#include "checkpoint/attempt.h"

/* Waits while another start of the run is alive. STATUS_STOPPED where that goes on too long. */
th_status heartbeat_await_end(storage *stores, const char *folder, th_error *error);

/* Beats now, and then on a thread, for as long as there is progress every `patience` seconds. */
th_status heartbeat_start(const attempt *start, int64_t step, int64_t steps, double patience,
                          th_error *error);

/* Progress; they may be called without a heartbeat. */
void heartbeat_note_step(int64_t step, double samples_per_second);
void heartbeat_note_work(void);

/* TH_CONFLICT once the thread has seen that the run is no longer this start's. */
th_status heartbeat_status(th_error *error);

/* Leaves word of how the start has ended. It does nothing unless the heartbeat was started. */
void heartbeat_stop(th_status ending);

#endif
