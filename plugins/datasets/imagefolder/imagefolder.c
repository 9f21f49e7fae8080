/* A folder of images for each class. A shard is a small group of the files. */
#include <inttypes.h>

#include "catalog.h"
#include "dataset/location.h"
#include "dataset/sample.h"

enum {
    SHARD_FILES = 64,
    SHARD_BYTES = 8 << 20,
    FILES_AHEAD = 16,
};

/* The files `first`, `first + stride` ... */
typedef struct file_group {
    int64_t first;
    int64_t stride;
    int64_t count;
    uint64_t bytes;
    char fingerprint[24];
    char version[24];
} file_group;

typedef struct image_set {
    const th_io *io;
    const char *source;
    uint64_t most_bytes;
    catalog images;
    byte_buffer groups; /* of file_group */
} image_set;

static const image_file *group_file(const image_set *set, const file_group *group, int64_t index)
{
    return catalog_file(&set->images, group->first + index * group->stride);
}

static th_status add_group(image_set *set, file_group group, th_error *error)
{
    uint64_t hash = 0, versions = 0;
    int64_t versioned = 0;
    for (int64_t index = 0; index < group.count; index++) {
        const image_file *file = group_file(set, &group, index);
        hash = bytes_hash(hash, file->path, strlen(file->path) + 1);
        hash = bytes_hash(hash, &file->bytes, sizeof file->bytes);
        hash = bytes_hash(hash, &file->label, sizeof file->label);
        versions = bytes_hash(versions, &file->version, sizeof file->version);
        versioned += file->version != 0;
        group.bytes += file->bytes;
    }
    if (versioned == group.count)
        snprintf(group.version, sizeof group.version, "%016" PRIx64, versions);
    snprintf(group.fingerprint, sizeof group.fingerprint, "%016" PRIx64, hash);
    return bytes_append(&set->groups, &group, sizeof group, error);
}

/* How many files from `first` on make a group. */
static int64_t measure_run(const catalog *images, int64_t first)
{
    int64_t count = 0;
    for (uint64_t bytes = 0;
         first + count < catalog_count(images) && count < SHARD_FILES && bytes < SHARD_BYTES;
         count++)
        bytes += catalog_file(images, first + count)->bytes;
    return count;
}

/* Dealt like cards, each group draws evenly on all the classes. */
static th_status make_groups(image_set *set, bool dealt, th_error *error)
{
    int64_t files = catalog_count(&set->images), groups = 0;
    for (int64_t first = 0, count; first < files; first += count, groups++) {
        count = measure_run(&set->images, first);
        if (!dealt)
            TH_TRY(add_group(set, (file_group){first, 1, .count = count}, error));
    }
    for (int64_t first = 0; dealt && first < groups; first++) {
        int64_t count = (files - first + groups - 1) / groups;
        TH_TRY(add_group(set, (file_group){first, groups, .count = count}, error));
    }
    return TH_OK;
}

static void destroy(void *dataset)
{
    image_set *set = dataset;
    catalog_free(&set->images);
    free(set->groups.data);
    free(set);
}

static th_status create(const th_dataset_context *context, void **dataset, th_dataset_info *info,
                        th_error *error)
{
    image_set *set = malloc(sizeof *set);
    if (!set)
        return fail_memory(error);
    *set = (image_set){context->io, context->source, .most_bytes = sample_limit(context)};
    th_status status = catalog_read(&set->images, context, error);
    if (status == TH_OK)
        status = make_groups(set, context->shuffled, error);
    if (status != TH_OK) {
        destroy(set);
        return status;
    }
    info->shard_count = (int64_t)(set->groups.bytes / sizeof(file_group));
    info->classes = set->images.classes.count;
    info->class_names = (const char *const *)set->images.classes.items;
    info->class_counts = set->images.class_counts;
    *dataset = set;
    return TH_OK;
}

static void describe_shard(void *dataset, int64_t index, th_shard *shard)
{
    const image_set *set = dataset;
    const file_group *group = (const file_group *)set->groups.data + index;
    shard->url = set->source;
    shard->samples = group->count;
    shard->fingerprint = group->fingerprint;
    shard->bytes = group->bytes;
    shard->version = group->version;
}

/* The files of a group that are open, so that the host can fetch several at once. */
typedef struct open_files {
    th_reader *readers[FILES_AHEAD]; /* file N is at N % FILES_AHEAD */
    int64_t end;                     /* the first file that was not opened */
} open_files;

static th_status fail_at_file(const image_set *set, const image_file *file, th_status status,
                              th_error *error)
{
    char *url;
    TH_TRY(location_join(set->source, file->path, &url, error));
    th_error_set(error, "%s: %s", url, error->message);
    free(url);
    return status;
}

static th_status open_file(const image_set *set, const image_file *file, th_reader **reader,
                           th_error *error)
{
    if (file->bytes > set->most_bytes)
        return fail_at_file(set, file, sample_fail_size(file->bytes, set->most_bytes, error),
                            error);
    char *url;
    TH_TRY(location_join(set->source, file->path, &url, error));
    th_status status = set->io->open(set->io, url, reader, error);
    free(url);
    return status;
}

static th_status read_file(const image_set *set, const file_group *group, int64_t index,
                           open_files *ahead, byte_buffer *content, th_error *error)
{
    for (; ahead->end < group->count && ahead->end < index + FILES_AHEAD; ahead->end++)
        TH_TRY(open_file(set, group_file(set, group, ahead->end),
                         &ahead->readers[ahead->end % FILES_AHEAD], error));
    const image_file *file = group_file(set, group, index);
    th_reader **reader = &ahead->readers[index % FILES_AHEAD];
    uint64_t got;
    TH_TRY(bytes_resize(content, file->bytes + 1, error));
    TH_TRY(set->io->read(*reader, content->data, content->bytes, &got, error));
    set->io->close(*reader);
    *reader = NULL;
    if (got != file->bytes)
        return fail_at_file(set, file, th_fail(error, TH_DAMAGED, "changed during the run"), error);
    return TH_OK;
}

static th_status emit_file(const image_file *file, const void *content, th_emit emit, void *user,
                           th_error *error)
{
    const th_field image = {
        sizeof image, .name = "image",
        .array = {{TH_UINT8, 1, {(int64_t)file->bytes}}, TH_FORM_ENCODED, .data = content}};
    const th_field label = {sizeof label, .name = "label",
                            .array = {.shape.type = TH_INT64, .data = &file->label}};
    return sample_emit_pair(file->path, &image, &label, emit, user, error);
}

static th_status read_shard(void *dataset, int64_t index, th_emit emit, void *user, th_error *error)
{
    const image_set *set = dataset;
    const file_group *group = (const file_group *)set->groups.data + index;
    open_files ahead = {0};
    byte_buffer content = {0};
    th_status status = TH_OK;
    for (int64_t at = 0; at < group->count && status == TH_OK; at++) {
        status = read_file(set, group, at, &ahead, &content, error);
        if (status == TH_OK)
            status = emit_file(group_file(set, group, at), content.data, emit, user, error);
    }
    for (size_t at = 0; at < FILES_AHEAD; at++)
        if (ahead.readers[at])
            set->io->close(ahead.readers[at]);
    free(content.data);
    return status;
}

static const th_dataset table = {
    .size = sizeof table,
    .flags = TH_DATASET_ENCODED | TH_DATASET_NAMES_CLASSES,
    .create = create,
    .destroy = destroy,
    .describe_shard = describe_shard,
    .read_shard = read_shard,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_DATASET, .name = "imagefolder", .table = &table,
                    .summary = "a folder of images for each class"))
