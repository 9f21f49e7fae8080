/* From `source` to shards: `::`, brace patterns, globs, folders and indexes. */
#ifndef DATASETS_SHARD_SEARCH_H
#define DATASETS_SHARD_SEARCH_H

#include "shard_list.h"

typedef struct shard_search {
    const th_io *io;
    bool (*is_shard)(const char *name); /* picks from a folder, by name alone */
    bool use_index;                     /* the index.json that lies beside the shards */
    split_picker *picker;
    bool takes_json; /* a .json file is data, and no index */
} shard_search;

/* Reads no shard, and finds at least one. The caller frees the list, also after a failure. */
th_status shard_search_run(const shard_search *search, const char *source, shard_list *list,
                           th_error *error);

#endif
