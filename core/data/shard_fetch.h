/* Gets one shard in its packed form, from another rank or the cache's folder, or else from its
 * source.
 */
#ifndef CORE_DATA_SHARD_FETCH_H
#define CORE_DATA_SHARD_FETCH_H

#include "data/depot.h"

typedef struct shard_fetch {
    depot *place;
    int64_t index;
    /* Asked before the packed shard grows past `*allowed` bytes, which it may raise. Where it does
     * not, the shard is only measured. A failure ends the reading. */
    th_status (*ask_for_room)(void *user, uint64_t bytes, uint64_t *allowed, th_error *error);
    void *user;
    uint64_t allowed;
    const _Atomic bool *cancelled;

    /* The results. */
    packed_shard records; /* empty where there was no room; for depot_drop */
    uint64_t bytes;
} shard_fetch;

/* Also sets the shard's count and checksum, or verifies those that it has. */
th_status shard_fetch_run(shard_fetch *job, th_error *error);

#endif
