/* All of a data set but its format, where each shard is one object that holds named fields. */
#ifndef DATASETS_SHARD_SET_H
#define DATASETS_SHARD_SET_H

#include <stdatomic.h>

#include "sample.h"
#include "shard_list.h"
#include "stream.h"

#define SHARD_SET_OPTIONS(inputs, targets)                                                         \
    SAMPLE_OPTIONS(inputs, targets), SPLIT_OPTION,                                                 \
        TH_OPTION("use_index", TH_OPTION_BOOL, "trust the index.json beside the shards",           \
                  .fallback = "true")

typedef struct shard_set shard_set;

typedef struct shard_format {
    usual_fields usual;
    bool (*is_shard)(const char *name); /* picks from a folder, by name alone */
    /* Emits the records of the stored bytes in `*stream`, to which it may add layers. */
    th_status (*read)(shard_set *set, byte_stream **stream, sample *record, th_error *error);
    /* Adds what the format's own files say of the shards, as an index would. May be NULL. */
    th_status (*complete)(shard_list *list, const th_io *io, const char *target, th_error *error);
} shard_format;

struct shard_set {
    const shard_format *format;
    const th_host *host;
    const th_io *io;
    bool has_begun;
    sample_rules rules;
    label_rules labels;
    shard_list shards;
    atomic_uint warned; /* a bit for each of the format's warnings, which are given once */
};

/* With the format's `create`, which passes its format, these are the slots of a th_dataset. */
th_status shard_set_create(const shard_format *format, const th_dataset_context *context,
                           void **dataset, th_dataset_info *info, th_error *error);
void shard_set_destroy(void *dataset);
void shard_set_describe(void *dataset, int64_t index, th_shard *shard);
th_status shard_set_read(void *dataset, int64_t index, th_emit emit, void *user, th_error *error);

#endif
