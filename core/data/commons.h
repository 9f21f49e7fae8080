/* A split's stocks in memory that the ranks of a machine share, so that one fetches a shard for
 * all. Each rank's cache counts what it has taken as its own. What several have taken is there only
 * once, and the room that this spares keeps what all have dropped: a slower rank may yet need it.
 * So it never holds more than the caches' limits together. Any thread. */
#ifndef CORE_DATA_COMMONS_H
#define CORE_DATA_COMMONS_H

#include "data/stock.h"

/* NULL for none: stocks are then the rank's own, and only commons_drop does anything. */
typedef struct commons commons;

/* A meeting. `keys` are those of [cache], whose `dir` takes the place of the commons. */
th_status commons_open(const split_config *config, const options *keys, commons **opened,
                       th_error *error);
void commons_close(commons *shared);

/* Sets what this rank adds to the limit. */
void commons_set_limit(commons *shared, uint64_t limit);

/* Before any shard is taken: what each counts for beyond its bytes. All ranks give the same. */
void commons_set_surcharge(commons *shared, uint64_t bytes);

/* Waits while another rank fetches the shard. `records` is then either its sealed stock, or has no
 * bytes: it is this rank's turn to fill it. Either way it must be dropped. */
th_status commons_take(commons *shared, int64_t index, const _Atomic bool *cancelled,
                       stock *records, th_error *error);

/* In a turn: before the stock grows to `bytes`, and once it is sealed. */
th_status commons_make_room(commons *shared, int64_t index, uint64_t bytes, th_error *error);
void commons_publish(commons *shared, int64_t index, const stock *records);

/* Another mapping of a sealed stock that this rank has taken; use stock_free. */
th_status commons_view(const commons *shared, int64_t index, stock *view, th_error *error);

/* Frees a stock, which may be empty, and ends a turn. Of the shards that no rank has, that with the
 * earliest `last_use` goes first. */
void commons_drop(commons *shared, int64_t index, stock *records, int64_t last_use);

#endif
