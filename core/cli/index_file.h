/* Writes index.json: the wids form, with a checksum for each shard and the classes. */
#ifndef CORE_CLI_INDEX_FILE_H
#define CORE_CLI_INDEX_FILE_H

#include "base/json.h"
#include "data/source.h"

#define INDEX_NAME "index.json"

/* An index without shards. */
json_t *index_file_new(void);

static inline json_t *index_file_shards(const json_t *index)
{
    return json_object_get(index, "shardlist");
}

/* An item of the shardlist; `name` is relative to the index. */
json_t *index_file_entry(const char *name, int64_t samples, uint64_t bytes, uint32_t crc32c);

/* The number of classes that the record's target needs. */
int64_t index_file_count_classes(const source_record *record);

/* Notes what the data set declares, or else `counted` classes. */
void index_file_set_classes(json_t *index, const th_dataset_info *info, int64_t counted);

th_status index_file_write(storage *stores, const char *url, json_t *index, uint32_t condition,
                           th_error *error);

#endif
