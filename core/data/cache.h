/* Holds a source's shards within a limit, and fetches them ahead of need. It is told when each
 * shard will be used, so it gives up those whose next use is the farthest off, and never one in
 * use. */
#ifndef CORE_DATA_CACHE_H
#define CORE_DATA_CACHE_H

#include "data/order.h"
#include "data/shared_cache.h"

typedef struct cache cache;

typedef LIST(int64_t) shard_numbers;

/* The source and the shared cache outlive it. `keys` are those of [cache]; `limit` is this cache's
 * part of theirs. */
th_status cache_open(source *data, shared_cache *shared, const options *keys, uint64_t limit,
                     cache **opened, th_error *error);
void cache_close(cache *shards);

/* Any time. The shards that were read for the first time, or found damaged, since the last call.
 * The caller frees them. */
shard_numbers cache_take_newly_read(cache *shards);

/* For one thread's wait for shards: it counts those that arrive, and those in use that are lacking.
 */
progress_note *cache_progress(cache *shards);

/* Between streams: */

/* Any thread, once at a time for a shard. Reads it, which counts it and checks its checksum, and
 * keeps it if there is room or a shard of a higher `rank` to make way. */
th_status cache_read(cache *shards, int64_t index, int64_t rank, th_error *error);

/* The shard's records where they are at hand, else NULL. They hold until the next call. */
const packed_shard *cache_peek(cache *shards, int64_t index);

/* The bytes of the shard's records; 0 until it has been read. */
uint64_t cache_known_bytes(const cache *shards, int64_t index);

/* What records of so many bytes take of the limit. */
uint64_t cache_charge(const cache *shards, uint64_t bytes);

void cache_set_limit(cache *shards, uint64_t limit);

/* A stream: workers go through rising positions, each with a cursor of its own. */

/* `estimates` are the bytes of each shard, and outlive the stream. At least `ahead` samples beyond
 * the shards in use are fetched. */
th_status cache_begin(cache *shards, int cursors, int64_t position, const uint64_t *estimates,
                      int64_t ahead, th_error *error);

/* Takes over further uses, later than those that it has. */
void cache_expect(cache *shards, shard_uses *uses);

/* Says which samples come next, from `position` on. Their shards are fetched before the rest of a
 * window, so that a batch does not wait for all of it. */
void cache_hasten(cache *shards, int64_t position, const sample_place *places, int64_t count);

/* The cursor's worker takes on the positions from `first` to before `end`. Claims come in order. */
void cache_claim(cache *shards, int cursor, int64_t first, int64_t end);

/* Waits for the shard. The record holds until the cursor's next call. STATUS_STOPPED where a signal
 * or another rank's alarm comes first, or the stream is interrupted. After a failure the cursor is
 * released. */
th_status cache_get(cache *shards, int cursor, int64_t position, sample_place place, record *found,
                    th_error *error);

/* The claimed positions are done. */
void cache_release(cache *shards, int cursor);

/* Ends all waiting; cache_end follows once no worker is left. */
void cache_interrupt(cache *shards);
void cache_end(cache *shards);

#endif
