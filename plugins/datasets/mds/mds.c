/* MosaicML's streaming format: an index.json, and the shards that it lists. */
#include "common/json_file.h"
#include "common/location.h"
#include "shard.h"

typedef struct mds_set {
    const th_host *host;
    const th_io *io;
    sample_rules rules;
    char *index_url;
    char *folder;
    json_t *index;
    int64_t count;
    mds_shard *shards; /* those that hold samples */
} mds_set;

static const th_option *const options[] = {SAMPLE_OPTIONS("image;img;x", "label;class;y"), NULL};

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
                    .is_compressed = compression != NULL,
                    .hashes = json_object_get(file, "hashes")};
    if (!name || shard->samples < 0 || shard->samples > UINT32_MAX || shard->stored_bytes < 0 ||
        !columns_read(entry, set->host, &shard->schema))
        return th_fail(error, TH_DAMAGED, "lacks its file, its count or its columns");
    if (!stays_below(name))
        return th_fail(error, TH_DAMAGED, "is \"%s\", which lies outside the index's folder", name);
    return shard->samples > 0 ? location_join(set->folder, name, &shard->url, error) : TH_OK;
}

static th_status read_index(mds_set *set, const char *source, th_error *error)
{
    TH_TRY(location_ends_with(source, ".json")
               ? string_format(&set->index_url, error, "%s", source)
               : location_join(source, INDEX_NAME, &set->index_url, error));
    TH_TRY(location_parent(set->index_url, &set->folder, error));
    th_status status = json_file_read(set->io, set->index_url, &set->index, error);
    if (status == TH_NOT_FOUND)
        th_error_set(error, "%s: not found; `source` is the folder that MDSWriter wrote",
                     set->index_url);
    TH_TRY(status);
    const json_t *entries = json_object_get(set->index, "shards");
    if (json_count_of(set->index, "version") != 2 || !json_is_array(entries))
        return th_fail(error, TH_FAILED, "%s: is not an MDS index of version 2%s", set->index_url,
                       json_object_get(set->index, "shardlist") ? "; try `plugin = webdataset`"
                                                                : "");
    set->shards = calloc(json_array_size(entries) + 1, sizeof *set->shards);
    if (!set->shards)
        return fail_memory(error);
    int64_t first = 0;
    for (size_t at = 0; at < json_array_size(entries); at++) {
        mds_shard *shard = &set->shards[set->count];
        status = read_entry(set, json_array_get(entries, at), shard, error);
        if (status != TH_OK)
            return th_fail(error, status, "%s: shard %zu %s", set->index_url, at, error->message);
        shard->first = first;
        first += shard->samples;
        set->count += shard->samples > 0;
    }
    return TH_OK;
}

static void destroy(void *dataset)
{
    mds_set *set = dataset;
    for (int64_t index = 0; index < set->count; index++)
        free(set->shards[index].url);
    json_decref(set->index);
    free(set->shards);
    free(set->folder);
    free(set->index_url);
    free(set);
}

static th_status create(const th_dataset_context *context, void **dataset, th_dataset_info *info,
                        th_error *error)
{
    mds_set *set = malloc(sizeof *set);
    if (!set)
        return fail_memory(error);
    *set = (mds_set){.host = context->host, .io = context->io, .rules = sample_rules_read(context)};
    th_status status = read_index(set, context->source, error);
    if (status != TH_OK) {
        destroy(set);
        return status;
    }
    info->shard_count = set->count;
    *dataset = set;
    return TH_OK;
}

static void describe_shard(void *dataset, int64_t index, th_shard *shard)
{
    const mds_set *set = dataset;
    shard->url = set->shards[index].url;
    shard->samples = set->shards[index].samples;
}

static th_status read_shard(void *dataset, int64_t index, th_emit emit, void *user, th_error *error)
{
    const mds_set *set = dataset;
    sample *record;
    TH_TRY(sample_new(&set->rules, set->shards[index].url, emit, user, &record, error));
    th_status status = mds_shard_read(&set->shards[index], set->io, record, error);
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
