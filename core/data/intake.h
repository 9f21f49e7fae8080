/* Reads one shard into a stock, from another rank or the cache's folder, or else from its source.
 */
#ifndef CORE_DATA_INTAKE_H
#define CORE_DATA_INTAKE_H

#include "data/depot.h"

typedef struct intake {
    depot *place;
    int64_t index;
    /* Asked before the stock grows past `*allowed` bytes, which it may raise. Where it does not,
     * the shard is only measured. A failure ends the reading. */
    th_status (*ask_for_room)(void *user, uint64_t bytes, uint64_t *allowed, th_error *error);
    void *user;
    uint64_t allowed;
    const _Atomic bool *cancelled;

    /* The results. */
    stock records; /* empty where there was no room; for depot_drop */
    uint64_t bytes;
} intake;

/* Also sets the shard's count and checksum, or verifies those that it has. */
th_status intake_run(intake *job, th_error *error);

#endif
