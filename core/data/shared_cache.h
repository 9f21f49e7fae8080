/* A split's packed shards in memory that the ranks of a machine share, so that one fetches a shard
 * for all. Each rank's cache counts what it has taken as its own. What several have taken is there
 * only once, and the room that this spares keeps what all have dropped: a slower rank may yet need
 * it. So it never holds more than the caches' limits together. Any thread. */
#ifndef CORE_DATA_SHARED_CACHE_H
#define CORE_DATA_SHARED_CACHE_H

#include "data/packed_shard.h"

/* NULL for none: packed shards are then the rank's own, and only shared_cache_drop does anything.
 */
typedef struct shared_cache shared_cache;

/* A meeting. `keys` are those of [cache], whose `dir` takes the place of the shared cache. */
th_status shared_cache_open(const split_config *config, const options *keys, shared_cache **opened,
                            th_error *error);
void shared_cache_close(shared_cache *shared);

/* Sets what this rank adds to the limit. */
void shared_cache_set_limit(shared_cache *shared, uint64_t limit);

/* Before any shard is taken: what each counts for beyond its bytes. All ranks give the same. */
void shared_cache_set_surcharge(shared_cache *shared, uint64_t bytes);

/* Waits while another rank fetches the shard. `records` is then either its sealed packed shard, or
 * has no bytes: it is this rank's turn to fill it. Either way it must be dropped. */
th_status shared_cache_take(shared_cache *shared, int64_t index, const _Atomic bool *cancelled,
                            packed_shard *records, th_error *error);

/* In a turn: before the packed shard grows to `bytes`, and once it is sealed. */
th_status shared_cache_make_room(shared_cache *shared, int64_t index, uint64_t bytes,
                                 th_error *error);
void shared_cache_publish(shared_cache *shared, int64_t index, const packed_shard *records);

/* Another mapping of a sealed packed shard that this rank has taken; use packed_shard_free. */
th_status shared_cache_view(const shared_cache *shared, int64_t index, packed_shard *view,
                            th_error *error);

/* Frees a packed shard, which may be empty, and ends a turn. Of the shards that no rank has, that
 * with the earliest `last_use` goes first. */
void shared_cache_drop(shared_cache *shared, int64_t index, packed_shard *records,
                       int64_t last_use);

#endif
