/* The order of an epoch's samples: arithmetic on the shards' sizes, the seed and the epoch.
 *
 * The shards are permuted, and their samples cut into `lanes` runs. A batch takes a fixed share
 * from each lane in turn. A lane is cut into blocks, each of which is permuted by itself: as many
 * whole shards as fit into the lane's part of the window, or equal parts of a shard that is larger.
 * So a block needs no shard but its own, and any position can be found without those before it.
 * A rank takes a slice of each batch, which is whole lanes where the ranks divide them. */
#ifndef CORE_DATA_ORDER_H
#define CORE_DATA_ORDER_H

#include "base/memory.h"

/* Saved with each checkpoint. Another order needs another version. */
#define ORDER_VERSION 1

#define MAX_LANES 65536

typedef struct order_rules {
    uint64_t seed;
    bool shuffle; /* without it, the stored order, whatever the other rules are */
    int64_t lanes;
    int64_t window; /* samples, over all lanes */
    int64_t batch_size;
    int64_t shard_count;
    const int64_t *starts; /* the samples before each shard, and at [shard_count] their total */
    /* Where the order is unshuffled and does not matter, as in an evaluation: this many of the
     * first samples, in a lane for each rank. Else 0. */
    int64_t dealt;
    int64_t rank;  /* whose uses are wanted */
    int64_t ranks; /* 0 counts as 1 */
} order_rules;

typedef struct sample_place {
    int64_t shard;
    int64_t index; /* in that shard */
} sample_place;

/* A shard is needed from one position to another, both included. */
typedef struct shard_use {
    int64_t shard;
    int64_t from;
    int64_t to;
} shard_use;

typedef LIST(shard_use) shard_uses;

typedef struct epoch_order epoch_order;

/* The rules outlive it. */
epoch_order *order_new(const order_rules *rules, int64_t epoch);
void order_free(epoch_order *plan);

/* The sample at a position of the epoch. Quick where the positions rise. */
sample_place order_locate(epoch_order *plan, int64_t position);

/* A rank's part of a batch. It may be empty. */
typedef struct slice {
    int64_t first;
    int64_t count;
} slice;

slice order_slice(const order_rules *rules, int64_t batch_size);

/* Adds the rank's uses that begin before `end`, by their beginning, with `offset` added to each
 * position. */
void order_add_uses(const epoch_order *plan, int64_t end, int64_t offset, shard_uses *uses);

/* The shards in an epoch's order; this needs no `starts`. The caller frees them. */
int64_t *order_shards(const order_rules *rules, int64_t epoch);

#endif
