/* Where a cache's packed shards lie: in its own memory, in that of the ranks, or in files.
 *
 * Linux allows a process 65,530 mappings, so only so many packed shards keep theirs. A further one
 * moves to the heap if it is the rank's own. Else it is parked: it keeps its `bytes` but has no
 * `data`, and whoever reads it maps it for that time. Any thread. */
#ifndef CORE_DATA_DEPOT_H
#define CORE_DATA_DEPOT_H

#include "data/disk_cache.h"
#include "data/shared_cache.h"

typedef struct depot {
    source *data;
    disk_cache files;
    shared_cache *shared;
    uint64_t surcharge; /* what each packed shard takes beyond its bytes, where that adds up */
    _Atomic int64_t mapped;
} depot;

/* The caller closes it, also after a failure. */
th_status depot_open(depot *place, source *data, shared_cache *shared, const options *keys,
                     th_error *error);
void depot_close(depot *place);

/* Takes in a sealed packed shard, or an empty one. */
void depot_keep(depot *place, int64_t index, packed_shard *records);

/* Maps a parked packed shard; use packed_shard_free. TH_NOT_FOUND where another job has removed its
 * file. */
th_status depot_view(depot *place, int64_t index, uint64_t bytes, packed_shard *view,
                     th_error *error);

/* For a packed shard that was kept; `last_use` is for shared_cache_drop. */
void depot_drop(depot *place, int64_t index, packed_shard *records, int64_t last_use);

#endif
