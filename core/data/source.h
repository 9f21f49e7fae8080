/* A data set's plugin and its shards: what is there, before any order or cache. */
#ifndef CORE_DATA_SOURCE_H
#define CORE_DATA_SOURCE_H

#include "config/run_config.h"
#include "data/holdout.h"
#include "data/replay.h"
#include "data/survey.h"

/* Threads that read shards, at least; they mostly wait for the store. */
#define READING_THREADS 8

#define MAX_SHARDS 1000000 /* state.json lists them, in about 200 bytes each */
#define MAX_INPUTS 8       /* of a sample */
#define NO_CHECKSUM (-1)

#define OTHER_SHARDS "has other shards than on another rank; give all ranks the same data"
#define REPAIR_ADVICE "set [checkpoint] accept_repairs = true to go on with repaired data"

typedef struct shard {
    const char *url;
    int64_t samples;          /* the split's; -1 until it is counted */
    int64_t rows;             /* as stated, with those of the other part of a holdout; or -1 */
    row_place place;          /* under a holdout by row */
    uint64_t bytes;           /* as stored; 0 where that is unknown */
    char *fingerprint;        /* the same wherever the shard is stored */
    char *version;            /* changes whenever the records may have */
    _Atomic int64_t checksum; /* of its inputs and targets, once any start has read it */
    _Atomic bool unverified;  /* that checksum is of another version */
    _Atomic bool damaged;     /* so a later start may find it mended */
    json_t *description;      /* for plan_describe, or NULL */
} shard;

/* Zeroed, it is closed. It must not move while it is open. */
typedef struct source {
    const split_config *config;
    replay stores;
    source_survey notes;
    holdout part;
    th_host host;
    void *dataset;
    bool created;
    th_dataset_info info;
    shard *shards; /* info.shard_count of them */
    int readers;   /* the threads worth reading them on */
} source;

/* Finds the shards, and asks the store about each. `classes` is NULL, or for [eval] the `info` of
 * [train], which outlives the source. The caller closes it, also after a failure. */
th_status source_open(source *data, const run_config *run, const split_config *config,
                      storage *stores, const th_dataset_info *classes, th_error *error);
void source_close(source *data);

/* Whether the split numbers its classes by the names that it finds, so [eval] needs [train]'s. */
static inline bool source_finds_class_names(const split_config *config)
{
    const options *keys = config->dataset.options;
    const char *target = options_text(keys, "target");
    return (config->dataset.plugin->dataset.flags & TH_DATASET_NAMES_CLASSES) ||
           (target && text_equal(target, "folder") && !options_text(keys, "class_names"));
}

/* The same for a source that is zeroed but for its open `stores`. `notes` are offered to its
 * survey. */
th_status source_open_through(source *data, const run_config *run, const split_config *config,
                              const th_dataset_info *classes, const json_t *notes, th_error *error);

/* The most that `readers` threads hold of stored bytes, with the buffers that these come through.
 * What a format needs to unpack them, and one record, come on top for each. */
uint64_t source_reading_bytes(const source *data);

static inline bool array_is_file(const th_array *array)
{
    return array->form == TH_FORM_ENCODED && array->shape.type == TH_UINT8;
}

/* A record whose arrays were checked. It lives for the call that gets it. */
typedef struct source_record {
    int64_t index; /* in its shard */
    const char *key;
    uint32_t field_count;
    const th_field *fields;
    const th_field *inputs[MAX_INPUTS]; /* among the fields */
    int input_count;
    const th_field *target; /* NULL for none */
    uint32_t target_kind;
} source_record;

/* After damage the shard is read once more, and the records then start again at index 0. */
typedef th_status (*source_take)(void *user, const source_record *record, th_error *error);

/* Any thread, several at once for different shards. It verifies the shard's count, or sets it. */
th_status source_read(source *data, int64_t index, source_take take, void *user, th_error *error);

/* Sets the shard's checksum; TH_INVALID where it has another. */
th_status source_note_checksum(shard *one, uint32_t checksum, th_error *error);

/* Puts the shard and the key in front of the message, and returns `status`. */
th_status source_blame(const source *data, int64_t index, const char *key, th_status status,
                       th_error *error);

#endif
