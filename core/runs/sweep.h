/* Trains runs one after another, each in a process of its own, beside any other sweeps of the same
 * runs. They share nothing but the runs' folders: a sweep that has seen attempt N end starts one
 * that may claim N + 1 and no other number, so of two such starts exactly one trains. */
#ifndef CORE_RUNS_SWEEP_H
#define CORE_RUNS_SWEEP_H

#include "runs/record.h"

/* `commands` has each run's arguments for training. It returns once each run has ended here, or
 * has finished, failed or been asked to stop elsewhere; or with STATUS_STOPPED after a signal.
 * `*worst` is the exit status that sums up the failures and stops among its own starts. The caller
 * has caught the signals (base/stop.h). */
th_status sweep_train(run_records *runs, const text_list *commands, int *worst, th_error *error);

#endif
