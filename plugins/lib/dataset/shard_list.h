/* Shards that are one object each, with what an index in the wids form says of them. */
#ifndef DATASETS_SHARD_LIST_H
#define DATASETS_SHARD_LIST_H

#include "splits.h"

#define MOST_CLASSES INT32_MAX
#define MOST_SHARDS 1000000
#define MOST_NAME_BYTES (UINT64_C(256) << 20) /* of all their URLs */

/* Refuses more than those. `url` is the last shard's. */
th_status shards_check_size(int64_t count, uint64_t bytes, const char *url, th_error *error);

/* Each is -1 where no index tells. */
typedef struct shard_facts {
    int64_t samples;
    int64_t bytes;
    int64_t crc32c;
} shard_facts;

/* Zeroed, it is empty. */
typedef struct shard_list {
    string_list urls;
    byte_buffer facts;       /* a shard_facts for each URL */
    int64_t classes;         /* 0 where no index tells */
    string_list class_names; /* none, or `classes` */
    int64_t highest_label;   /* as stored, where an index has counted labels above 0; else 0 */
    bool is_text;
} shard_list;

static inline shard_facts *shard_list_facts(const shard_list *list, int64_t index)
{
    return (shard_facts *)list->facts.data + index;
}

th_status shard_list_add(shard_list *list, const char *url, th_error *error);
void shard_list_free(shard_list *list);

/* Of the shards from `first` on, which `source` stands for, leaves those of the picker's split. */
th_status shard_list_pick(shard_list *list, int64_t first, split_picker *picker, const char *source,
                          th_error *error);

/* Adds the shards that an index names. TH_UNSUPPORTED where it is JSON of another kind. */
th_status shard_list_add_index(shard_list *list, const th_io *io, const char *url, th_error *error);

/* Completes the shards from `first` on that `index` has too. Nothing else is taken from an index
 * that has none of them. */
th_status shard_list_complete(shard_list *list, int64_t first, const shard_list *index,
                              th_error *error);

#endif
