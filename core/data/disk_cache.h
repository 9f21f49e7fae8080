/* [cache] dir: packed shards as files, which outlive the process and which jobs share. Whoever maps
 * a file holds a lock on it, which the kernel drops when that process dies, so nothing is ever left
 * to clean up. Any thread. */
#ifndef CORE_DATA_DISK_CACHE_H
#define CORE_DATA_DISK_CACHE_H

#include "data/packed_shard.h"

typedef struct disk_cache {
    char *folder;   /* NULL for none: the calls then do nothing */
    uint64_t limit; /* for all that the folder holds of ours, whoever wrote it */
    uint64_t key;   /* of all but the shard that decides the records */
    _Atomic bool has_warned;

    /* Counting a large folder takes long, so each count claims room for many shards, as the length
     * of an unfinished file. Under the folder's lock. */
    char *advance_path; /* NULL until there is one */
    int advance_file;
    uint64_t advance;
    size_t refusals_left; /* before a folder that had no room is counted again */
} disk_cache;

/* Makes the folder where the settings name one. The caller closes it, also after a failure. */
th_status disk_cache_open(disk_cache *files, const options *cache, const source *data,
                          th_error *error);
void disk_cache_close(disk_cache *files);

/* Waits while another rank of this machine has the turn to fetch the shard, so that it is fetched
 * once. It gives up after some minutes, or when `*cancelled`. The turn is then ended. */
int disk_cache_begin_turn(const disk_cache *files, const shard *wanted,
                          const _Atomic bool *cancelled);
void disk_cache_end_turn(int turn);

/* Maps the shard's file, where there is a whole one. */
bool disk_cache_find(disk_cache *files, const shard *wanted, packed_shard *records);

/* The same for a file that was found or kept before, with `bytes`. */
bool disk_cache_view(const disk_cache *files, const shard *wanted, uint64_t bytes,
                     packed_shard *view);

/* A file that is not mapped has no lock; while it is held, all others make way before it. */
void disk_cache_hold(const disk_cache *files, const shard *wanted, bool held);

/* Of a cache's limit, what it should fill only with shards in use, so that the folder has room to
 * give in advance. */
uint64_t disk_cache_slack(const disk_cache *files, int64_t shard_count, uint64_t limit);

/* Moves a sealed packed shard from memory into a file, removing the least recently used that nobody
 * has mapped. Where there is no room even then, the packed shard stays in memory. */
void disk_cache_keep(disk_cache *files, const shard *read, packed_shard *records);

#endif
