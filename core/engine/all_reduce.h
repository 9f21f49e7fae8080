/* Keeps the ranks' replicas the same: sums the gradients in buckets while the backward pass goes
 * on, and then averages the running statistics. On a device it never touches the memory itself. */
#ifndef CORE_ENGINE_ALL_REDUCE_H
#define CORE_ENGINE_ALL_REDUCE_H

#include "graph/variables.h"
#include "ranks/team.h"

/* Zeroed, it is closed, and its calls do nothing. It must not move while it is open. */
typedef struct all_reduce {
    const channel *link;
    channel device; /* where the memory names a collective */
    th_memory memory;
    const th_backend *table; /* where that is a copy, since this backend shares none; else NULL */
    void *backend;
    int64_t gradient_floats;
    int64_t statistics_floats; /* at the start of the state */

    /* Of a step. */
    float share;    /* this rank's, of the samples */
    int64_t unsent; /* gradients, from the first */
    th_status status;
    th_error error;
} all_reduce;

/* Moves the running statistics that training changes to the start of the state. Programs that were
 * described before are void. */
void all_reduce_arrange(all_reduce *all, variables *stored);

/* A meeting. */
th_status all_reduce_open(all_reduce *all, int64_t gradient_floats, const th_backend *table,
                          void *backend, th_error *error);
void all_reduce_close(all_reduce *all);

bool all_reduce_is_on_device(const all_reduce *all);

/* Any wait for a device may be a wait for earlier sums. Between these two it has a deadline, and
 * ends soon after any rank's sums have failed. The second returns `status`, or else that failure:
 * what the wait gave is then void. */
void all_reduce_watch(const all_reduce *all);
th_status all_reduce_end_watch(const all_reduce *all, th_status status, th_error *error);

/* The gradients that follow are weighted already. With a share of 0 they are left out. */
void all_reduce_begin(all_reduce *all, double share);

/* A th_run's `gradients_ready`, for a backend that shares its memory. */
void all_reduce_send(all_reduce *all, int64_t from);

/* Also after a failure, which the others would else wait out; `status` is the step's so far. */
th_status all_reduce_finish(all_reduce *all, th_status status, th_error *error);

#endif
