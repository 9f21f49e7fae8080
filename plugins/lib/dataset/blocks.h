/* One long run of token ids as samples. Sample j has the `block` ids from j * block on as its
 * input, and the ids one further as its target. A shard is a fixed number of samples, so the order
 * of training follows from the ids alone, and not from the files that hold them. */
#ifndef DATASETS_BLOCKS_H
#define DATASETS_BLOCKS_H

#include "bytes.h"

#define BLOCK_OPTIONS                                                                              \
    TH_OPTION("block", TH_OPTION_INTEGER, "the tokens of one sample", .fallback = "1024",          \
              .range = "[1, 1e6]"),                                                                \
        TH_OPTION("shard_tokens", TH_OPTION_INTEGER,                                               \
                  "the tokens of one shard; 262,144, or more for very large or compressed data",   \
                  .range = "[1, 1e9]")

#define MOST_TOKENS_IN_ALL (INT64_C(1) << 50)

/* The failure for more. */
th_status blocks_fail_size(const char *source, th_error *error);

/* The default of `shard_tokens` for that many in all. */
int64_t blocks_usual_shard_tokens(int64_t tokens);

typedef struct block_layout {
    int64_t block;
    int64_t samples;
    int64_t shard_samples; /* of all but the last */
    int64_t shard_count;
} block_layout;

/* For samples of `block` tokens that are counted already. `source` is for messages. */
th_status blocks_deal(block_layout *layout, const char *source, int64_t samples, int64_t block,
                      int64_t shard_tokens, th_error *error);

/* For a run of that many tokens, which must fill a sample. */
th_status blocks_lay_out(block_layout *layout, const char *source, int64_t tokens, int64_t block,
                         int64_t shard_tokens, th_error *error);

typedef struct index_range {
    int64_t first, end;
} index_range;

index_range blocks_samples_of(const block_layout *layout, int64_t shard);

/* They end with the first one of the next shard, which is this one's last target. */
static inline index_range blocks_tokens_of(const block_layout *layout, int64_t shard)
{
    index_range samples = blocks_samples_of(layout, shard);
    return (index_range){samples.first * layout->block, samples.end * layout->block + 1};
}

/* Of `count` items, which lie `stride` bytes apart and each start where `starts` says: those that
 * hold a part of `wanted`. The starts do not fall, and the first is not past `wanted`'s. */
index_range range_find_holders(const int64_t *starts, size_t stride, int64_t count,
                               index_range wanted);

/* The part of `wanted` that lies in the `count` from `start` on, counted from there. */
index_range range_within(index_range wanted, int64_t start, int64_t count);

/* Emits one sample of `length` ids. */
th_status blocks_emit(const char *key, const int64_t *inputs, const int64_t *targets,
                      int64_t length, th_emit emit, void *user, th_error *error);

/* Emits a shard's samples, each with its number as the key. Use free(ids.data). */
typedef struct block_cutter {
    int64_t block;
    int64_t sample; /* the next */
    th_emit emit;
    void *user;
    byte_buffer ids;
} block_cutter;

static inline block_cutter block_cutter_new(const block_layout *layout, int64_t shard, th_emit emit,
                                            void *user)
{
    return (block_cutter){layout->block, shard * layout->shard_samples, emit, user, {0}};
}

/* Takes the next of the shard's tokens. */
th_status block_cutter_add(block_cutter *cutter, const int64_t *ids, int64_t count,
                           th_error *error);

#endif
