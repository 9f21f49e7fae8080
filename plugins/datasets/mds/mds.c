/* MosaicML's streaming format: an index.json, and the shards that it lists. */
#include <inttypes.h>

#include "dataset/json_file.h"
#include "dataset/location.h"
#include "dataset/shard_list.h"
#include "shard.h"

typedef struct mds_set {
    const th_host *host;
    const th_io *io;
    sample_rules rules;
    label_rules labels;
    char *index_url;
    char *folder;
    json_t *schemas;    /* the index's entries that hold one, which the next ones mostly share */
    byte_buffer shards; /* an mds_shard for each that holds samples */
    uint64_t name_bytes;
} mds_set;

#define USUAL_INPUT "image;img;x"
#define USUAL_TARGET "label;class;y"
#define USUAL_MASK "mask;label;y"

static const th_option *const options[] = {SAMPLE_OPTIONS(USUAL_INPUT, USUAL_TARGET), SPLIT_OPTION,
                                           NULL};

static int64_t count_shards(const mds_set *set)
{
    return (int64_t)(set->shards.bytes / sizeof(mds_shard));
}

static mds_shard *shard_at(const mds_set *set, int64_t index)
{
    return (mds_shard *)set->shards.data + index;
}

static void release_shard(mds_shard *shard)
{
    free(shard->url);
    free(shard->hashes);
}

static bool stays_below(const char *name)
{
    return *name && *name != '/' && strncmp(name, "../", 3) != 0 && !strstr(name, "/../") &&
           !strstr(name, "://");
}

static bool can_unpack(const char *compression)
{
    return strncmp(compression, "gz", 2) == 0 || strncmp(compression, "zstd", 4) == 0 ||
           strncmp(compression, "bz2", 3) == 0;
}

/* Its messages complete "shard N ...". */
static th_status read_entry(const mds_set *set, const json_t *entry, mds_shard *shard,
                            th_error *error)
{
    const char *format = json_text_of(entry, "format");
    const char *compression = json_text_of(entry, "compression");
    if (format && strcmp(format, "mds") != 0)
        return th_fail(error, TH_FAILED, "has the format \"%s\", but only mds can be read", format);
    if (compression && !can_unpack(compression))
        return th_fail(error, TH_FAILED, "is compressed with %s; write it with zstd, gz or bz2",
                       compression);
    const json_t *file = json_object_get(entry, compression ? "zip_data" : "raw_data");
    const char *name = json_text_of(file, "basename");
    *shard =
        (mds_shard){.samples = json_count_of(entry, "samples"),
                    .stored_bytes = json_count_of(file, "bytes"),
                    .unpacked_bytes = json_count_of(json_object_get(entry, "raw_data"), "bytes"),
                    .is_compressed = compression != NULL};
    if (!name || shard->samples < 0 || shard->samples > UINT32_MAX || shard->stored_bytes < 0 ||
        !columns_read(entry, set->host, &shard->schema))
        return th_fail(error, TH_DAMAGED, "lacks its file, its count or its columns");
    if (!stays_below(name))
        return th_fail(error, TH_DAMAGED, "is \"%s\", which lies outside the index's folder", name);
    const json_t *hashes = json_object_get(file, "hashes");
    if (json_object_size(hashes) > 0 && !(shard->hashes = json_dumps(hashes, JSON_COMPACT)))
        return fail_memory(error);
    return location_join(set->folder, name, &shard->url, error);
}

static bool same_schema(const columns *one, const columns *other)
{
    return json_equal(one->names, other->names) && json_equal(one->encodings, other->encodings) &&
           json_equal(one->sizes, other->sizes);
}

/* On success the set owns what the shard does. */
static th_status add_shard(mds_set *set, json_file *index, mds_shard *shard, th_error *error)
{
    int64_t count = count_shards(set);
    set->name_bytes += strlen(shard->url);
    TH_TRY(shards_check_size(count + 1, set->name_bytes, shard->url, error));
    const columns *last = count > 0 ? &shard_at(set, count - 1)->schema : NULL;
    index->keeps_entry = !last || !same_schema(last, &shard->schema);
    if (!index->keeps_entry)
        shard->schema = *last;
    else if (json_array_append(set->schemas, index->entry) != 0)
        return fail_memory(error);
    return bytes_append(&set->shards, shard, sizeof *shard, error);
}

static th_status read_entries(mds_set *set, json_file *index, th_error *error)
{
    if (json_count_of(index->head, "version") != 2 ||
        !json_is_array(json_object_get(index->head, "shards")))
        return th_fail(error, TH_FAILED, "%s: is not an MDS index of version 2%s", index->url,
                       json_object_get(index->head, "shardlist") ? "; try `plugin = webdataset`"
                                                                 : "");
    for (int64_t number = 0, first = 0;; number++) {
        TH_TRY(json_file_next(index, error));
        if (!index->entry)
            return TH_OK;
        mds_shard shard = {0};
        th_status status = read_entry(set, index->entry, &shard, error);
        shard.first = first;
        if (status == TH_OK && shard.samples > 0)
            status = add_shard(set, index, &shard, error);
        if (status != TH_OK || shard.samples == 0)
            release_shard(&shard);
        if (status != TH_OK)
            return th_fail(error, status, "%s: shard %" PRId64 " %s", index->url, number,
                           error->message);
        first += shard.samples;
    }
}

static th_status read_index(mds_set *set, const char *source, th_error *error)
{
    free(set->index_url);
    free(set->folder);
    set->folder = NULL;
    TH_TRY(location_ends_with(source, ".json")
               ? string_format(&set->index_url, error, "%s", source)
               : location_join(source, INDEX_NAME, &set->index_url, error));
    TH_TRY(location_parent(set->index_url, &set->folder, error));
    json_file index;
    th_status status = json_file_open(&index, set->io, set->index_url, "shards", error);
    if (status == TH_NOT_FOUND)
        th_error_set(error, "%s: not found; `source` is the folder that MDSWriter wrote",
                     set->index_url);
    if (status == TH_OK)
        status = read_entries(set, &index, error);
    json_file_close(&index);
    return status;
}

/* The library keeps each split in a folder of its name. `status` and `error` are what came of
 * looking for an index in `source` itself. */
static th_status read_split_index(mds_set *set, const char *source, unsigned wants,
                                  th_status status, th_error *error)
{
    for (unsigned split = SPLIT_TRAIN; split <= SPLIT_TEST; split *= 2)
        for (const split_word *word = split_words; word->text; word++) {
            if (word->split != (split & wants))
                continue;
            char *folder;
            TH_TRY(location_join(source, word->text, &folder, error));
            th_error refusal;
            th_status found = read_index(set, folder, &refusal);
            free(folder);
            if (!location_try_next(found, &refusal, &status, error))
                return status;
        }
    return status;
}

/* A merged index may list several splits' folders. */
static th_status pick_shards(mds_set *set, split_picker *picker, th_error *error)
{
    int64_t count = count_shards(set), kept = 0;
    char **urls = malloc(count * sizeof *urls);
    bool *taken = malloc(count);
    th_status status = urls && taken ? TH_OK : fail_memory(error);
    for (int64_t index = 0; index < count && status == TH_OK; index++)
        urls[index] = shard_at(set, index)->url;
    if (status == TH_OK)
        status = split_pick(picker, picker->context->source, urls, count, taken, error);
    for (int64_t index = 0; index < count; index++) {
        if (status != TH_OK || taken[index])
            *shard_at(set, kept++) = *shard_at(set, index);
        else
            release_shard(shard_at(set, index));
    }
    set->shards.bytes = kept * sizeof(mds_shard);
    free(urls);
    free(taken);
    return status;
}

static th_status find_shards(mds_set *set, const th_dataset_context *context, th_error *error)
{
    split_picker picker = split_picker_new(context);
    const char *source = context->source;
    th_status status = read_index(set, source, error);
    if ((status == TH_NOT_FOUND || status == TH_DENIED) && !location_ends_with(source, ".json"))
        status = read_split_index(set, source, split_picker_wants(&picker), status, error);
    return status == TH_OK && count_shards(set) > 0 ? pick_shards(set, &picker, error) : status;
}

static void destroy(void *dataset)
{
    mds_set *set = dataset;
    for (int64_t index = 0; index < count_shards(set); index++)
        release_shard(shard_at(set, index));
    labels_free(&set->labels);
    json_decref(set->schemas);
    free(set->shards.data);
    free(set->folder);
    free(set->index_url);
    free(set);
}

static th_status create(const th_dataset_context *context, void **dataset, th_dataset_info *info,
                        th_error *error)
{
    static const usual_fields usual = {USUAL_INPUT, USUAL_TARGET, USUAL_MASK};
    mds_set *set = malloc(sizeof *set);
    if (!set)
        return fail_memory(error);
    *set = (mds_set){.host = context->host,
                     .io = context->io,
                     .rules = sample_rules_read(context, &usual, &set->labels),
                     .schemas = json_array()};
    th_status status = labels_read(&set->labels, context, error);
    if (status == TH_OK)
        status = labels_adopt(&set->labels, context->class_names, context->classes, true, error);
    if (status == TH_OK)
        status = find_shards(set, context, error);
    if (status != TH_OK) {
        destroy(set);
        return status;
    }
    info->shard_count = count_shards(set);
    labels_describe(&set->labels, info);
    *dataset = set;
    return TH_OK;
}

static void describe_shard(void *dataset, int64_t index, th_shard *shard)
{
    const mds_set *set = dataset;
    shard->url = shard_at(set, index)->url;
    shard->samples = shard_at(set, index)->samples;
}

static th_status read_shard(void *dataset, int64_t index, th_emit emit, void *user, th_error *error)
{
    const mds_set *set = dataset;
    sample *record;
    TH_TRY(sample_new(&set->rules, shard_at(set, index)->url, emit, user, &record, error));
    th_status status = mds_shard_read(shard_at(set, index), set->io, record, error);
    sample_free(record);
    return status;
}

static const th_dataset table = {
    .size = sizeof table,
    .flags = TH_DATASET_ENCODED,
    .create = create,
    .destroy = destroy,
    .describe_shard = describe_shard,
    .read_shard = read_shard,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_DATASET, .name = "mds", .options = options, .table = &table,
                    .summary = "MosaicML's streaming shards, plain or compressed"))
