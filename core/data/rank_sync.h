/* Each rank tells the others what it learns of a split as it reads: the counts and checksums of
 * shards, and the samples passed over. So the leader can save at any step without asking. */
#ifndef CORE_DATA_RANK_SYNC_H
#define CORE_DATA_RANK_SYNC_H

#include "data/loader.h"

/* A meeting. What a failing rank tells is taken too. */
th_status rank_sync_exchange(split *data, th_status status, th_error *error);

/* The same for a rank's part of a batch, which thereby learns its place in the whole one. */
th_status rank_sync_exchange_batch(split *data, th_status status, batch *part, th_error *error);

#endif
