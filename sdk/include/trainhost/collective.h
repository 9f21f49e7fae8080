/* A collective connects the ranks of one run. Every rank makes the same calls in the same order,
 * from its main thread. Not installed: it may still change. */
#ifndef TRAINHOST_COLLECTIVE_H
#define TRAINHOST_COLLECTIVE_H

#include "backend.h"

#define TH_ALARM_BYTES 256

typedef struct th_ranks {
    uint32_t size;
    uint32_t reserved;
    uint32_t rank;
    uint32_t count;
    uint32_t local_rank; /* among the ranks of this machine */
    uint32_t local_count;
} th_ranks;

/* Floats to be summed over the ranks, in place, each rank's times its own weight. */
typedef struct th_bucket {
    float *values;
    int64_t count;
    float weight;      /* with 0 the values are left out, whatever they are */
    uint32_t is_plain; /* alike on all ranks: every rank's weight is 0 or 1 */
} th_bucket;

typedef struct th_collective th_collective;

typedef struct th_collective_context {
    uint32_t size;
    uint32_t reserved;
    const th_host *host;
    const th_options *options;
    double timeout; /* a wait of more seconds than this returns TH_RETRY */

    /* For a collective that a backend's th_memory names; else NULL. Such a one finds its peers
     * through `bootstrap`, and has only `create`, `destroy`, `sum_begin`, `wait`, `check` and
     * `cancel`. `memory` outlives it, and between two steps may come to describe a new backend on
     * the same device. The host lets its sums end, or cancels them, before `destroy`. */
    const th_memory *memory;
    const th_collective *bootstrap;
    void *bootstrap_instance;
    const th_ranks *bootstrap_ranks;
} th_collective_context;

struct th_collective {
    uint32_t size;
    uint32_t reserved;

    th_status (*create)(const th_collective_context *context, void **collective, th_ranks *ranks,
                        th_error *error);
    void (*destroy)(void *collective);

    /* Starts a sum, which gives each rank the same bits. Several may be under way, and the values
     * belong to the collective until `wait` returns. On a device both calls take effect in the
     * stream's order. */
    th_status (*sum_begin)(void *collective, th_bucket bucket, th_error *error);
    th_status (*wait)(void *collective, th_error *error);

    /* Gives every rank the bytes of rank `root`. */
    th_status (*broadcast)(void *collective, void *data, uint64_t bytes, uint32_t root,
                           th_error *error);

    /* Gives every rank `bytes` from each, in the order of the ranks. */
    th_status (*gather)(void *collective, const void *mine, uint64_t bytes, void *all,
                        th_error *error);

    /* Called by one rank alone: has the launcher end them all with this exit status. */
    void (*abandon)(void *collective, int32_t exit_status);

    /* May be NULL. Lets the sums that are under way get on, without waiting for them. */
    th_status (*advance)(void *collective, th_error *error);

    /* May be NULL. Unlike the others, one further thread calls it, over and over until before
     * `destroy` or `abandon`, and it does not wait. The first `cause` that is not NULL spreads to
     * all ranks, unless another is faster; one that has come is written to `heard`. */
    void (*alarm)(void *collective, const char *cause, char heard[TH_ALARM_BYTES]);

    /* One further thread may call these two, and they do not wait for other ranks. */

    /* For a device, whose sums fail after the calls that began them have returned. A sum that the
     * device has finished is right only if this then succeeds. */
    th_status (*check)(void *collective, th_error *error);

    /* May be NULL for the host's memory. Ends the waits that are under way, and makes later calls
     * fail with TH_RETRY. It may have to be repeated. On a device, other ranks' sums may then end
     * with wrong values and no error. */
    void (*cancel)(void *collective);
};

#endif
