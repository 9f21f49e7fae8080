/* A start shows that it is alive by rewriting heartbeat.json, and with each beat looks whether
 * stop.json names it. A process has one heartbeat; checkpoint/watch.h reads those of others. */
#ifndef CORE_CHECKPOINT_HEARTBEAT_H
#define CORE_CHECKPOINT_HEARTBEAT_H

#include "checkpoint/attempt.h"

#define BEAT_SECONDS 4

/* A beat's "state". */
#define RUNNING "running"
#define STOPPED "stopped"
#define FINISHED "finished"
#define FAILED "failed"

#define ASKED_KEY "asked_to_stop"

/* Beats now, and then on a thread, for as long as there is progress every `patience` seconds. */
th_status heartbeat_start(const attempt *start, int64_t step, int64_t steps, double patience,
                          th_error *error);

/* Progress; they may be called without a heartbeat. */
void heartbeat_note_step(int64_t step, double samples_per_second, double seconds_left);
void heartbeat_note_work(void);
void heartbeat_note_metrics(const json_t *metrics);

/* TH_CONFLICT once the thread has seen that the run is no longer this start's. */
th_status heartbeat_status(th_error *error);

/* Leaves word of how the start has ended. It does nothing unless the heartbeat was started. */
void heartbeat_stop(th_status ending, const th_error *cause);

/* Asks the start that wrote the beat `living`, and no other, to save and exit. */
th_status heartbeat_ask_to_stop(storage *stores, const char *folder, const json_t *living,
                                th_error *error);

#endif
