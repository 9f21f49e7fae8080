/* [cache] dir: stocks as files, which outlive the process and which jobs share. Whoever maps a file
 * holds a lock on it, which the kernel drops when that process dies, so nothing is ever left to
 * clean up. Any thread. */
#ifndef CORE_DATA_SHELF_H
#define CORE_DATA_SHELF_H

#include "data/stock.h"

typedef struct shelf {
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
} shelf;

/* Makes the folder where the settings name one. The caller closes it, also after a failure. */
th_status shelf_open(shelf *files, const options *cache, const source *data, th_error *error);
void shelf_close(shelf *files);

/* Waits while another rank of this machine has the turn to fetch the shard, so that it is fetched
 * once. It gives up after some minutes, or when `*cancelled`. The turn is then ended. */
int shelf_begin_turn(const shelf *files, const shard *wanted, const _Atomic bool *cancelled);
void shelf_end_turn(int turn);

/* Maps the shard's file, where there is a whole one. */
bool shelf_find(shelf *files, const shard *wanted, stock *records);

/* The same for a file that was found or kept before, with `bytes`. */
bool shelf_view(const shelf *files, const shard *wanted, uint64_t bytes, stock *view);

/* A file that is not mapped has no lock; while it is held, all others make way before it. */
void shelf_hold(const shelf *files, const shard *wanted, bool held);

/* Of a cache's limit, what it should fill only with shards in use, so that the folder has room to
 * give in advance. */
uint64_t shelf_slack(const shelf *files, int64_t shard_count, uint64_t limit);

/* Moves a sealed stock from memory into a file, removing the least recently used that nobody has
 * mapped. Where there is no room even then, the stock stays in memory. */
void shelf_keep(shelf *files, const shard *read, stock *records);

#endif
