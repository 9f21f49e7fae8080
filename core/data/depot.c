#include "data/depot.h"

#include <stdatomic.h>
#include <unistd.h>

#define MOST_MAPPED 16384 /* for each split */

th_status depot_open(depot *place, source *data, shared_cache *shared, const options *keys,
                     th_error *error)
{
    *place = (depot){.data = data, .shared = shared};
    /* Shared memory comes in whole pages, and the kernel needs almost one more to find them. */
    if (shared && data->info.shard_count > MOST_MAPPED)
        place->surcharge = 2 * (uint64_t)getpagesize();
    shared_cache_set_surcharge(shared, place->surcharge);
    return disk_cache_open(&place->files, keys, data, error);
}

void depot_close(depot *place)
{
    disk_cache_close(&place->files);
}

void depot_keep(depot *place, int64_t index, packed_shard *records)
{
    if (!records->mapped || atomic_fetch_add(&place->mapped, 1) < MOST_MAPPED)
        return;
    if (records->is_file)
        disk_cache_hold(&place->files, &place->data->shards[index], true);
    if (records->is_file || place->shared)
        packed_shard_unmap(records);
    else
        packed_shard_move_to_heap(records);
    place->mapped -= !records->mapped;
}

th_status depot_view(depot *place, int64_t index, uint64_t bytes, packed_shard *view,
                     th_error *error)
{
    if (place->shared)
        return shared_cache_view(place->shared, index, view, error);
    return disk_cache_view(&place->files, &place->data->shards[index], bytes, view) ? TH_OK
                                                                                    : TH_NOT_FOUND;
}

void depot_drop(depot *place, int64_t index, packed_shard *records, int64_t last_use)
{
    place->mapped -= records->mapped != 0;
    if (records->is_file && !records->data)
        disk_cache_hold(&place->files, &place->data->shards[index], false);
    shared_cache_drop(place->shared, index, records, last_use);
}
