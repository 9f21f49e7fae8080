#include "tfds.h"

#include "dataset/json_file.h"
#include "dataset/location.h"
#include "dataset/splits.h"
#include "dataset/stream.h"

#define MOST_LABELS_BYTES (UINT64_C(16) << 20)

typedef struct tfds_folder {
    shard_list *list;
    const th_io *io;
    const char *path; /* empty, or it ends in '/' */
    const char *feature;
} tfds_folder;

/* These files are optional, and nobody asked for them. */
static th_status excuse(th_status status)
{
    return status == TH_NOT_FOUND || status == TH_DENIED || status == TH_DAMAGED ||
                   status == TH_UNSUPPORTED
               ? TH_OK
               : status;
}

/* Protocol Buffers' JSON has 64-bit integers as text. -1 where there is none. */
static int64_t count_of(const json_t *value)
{
    const char *text = json_string_value(value);
    char *end = NULL;
    int64_t count = text ? strtoll(text, &end, 10) : json_integer_value(value);
    return (text ? end > text && !*end : json_is_integer(value)) && count >= 0 ? count : -1;
}

/* The name is DATASET-SPLIT.tfrecord-NUMBER-of-COUNT. */
static int64_t count_samples(const json_t *splits, const char *url)
{
    int64_t number, count;
    const char *ending = split_tfds_ending(url, &number, &count);
    for (size_t index = 0; index < json_array_size(splits); index++) {
        const json_t *split = json_array_get(splits, index);
        const json_t *lengths = json_object_get(split, "shardLengths");
        const char *name = json_text_of(split, "name");
        size_t bytes = name ? strlen(name) : SIZE_MAX;
        if (bytes < (size_t)(ending - url) && *(ending - bytes - 1) == '-' &&
            memcmp(ending - bytes, name, bytes) == 0 && (size_t)count == json_array_size(lengths))
            return count_of(json_array_get(lengths, number));
    }
    return -1;
}

static void take_counts(const tfds_folder *folder, const json_t *info)
{
    shard_list *list = folder->list;
    for (int64_t index = 0; index < list->urls.count; index++)
        shard_list_facts(list, index)->samples =
            count_samples(json_object_get(info, "splits"), list->urls.items[index]);
}

static void take_classes(const tfds_folder *folder, const json_t *value)
{
    const char *const path[] = {"featuresDict", "features", folder->feature, "classLabel",
                                "numClasses"};
    for (size_t step = 0; step < TH_COUNT(path); step++)
        value = json_object_get(value, path[step]);
    if (count_of(value) > 0 && count_of(value) <= MOST_CLASSES)
        folder->list->classes = count_of(value);
}

static th_status read_json(const tfds_folder *folder, const char *name,
                           void (*take)(const tfds_folder *, const json_t *), th_error *error)
{
    char *url;
    TH_TRY(location_join(folder->path, name, &url, error));
    json_file file;
    th_status status = json_file_open(&file, folder->io, url, NULL, error);
    if (status == TH_OK)
        take(folder, file.head);
    json_file_close(&file);
    free(url);
    return excuse(status);
}

/* A name a line. */
static th_status take_names(shard_list *list, const decoded_text *text, th_error *error)
{
    for (const char *at = text->data, *end = at + text->bytes; at < end;) {
        const char *stop = memchr(at, '\n', end - at);
        json_span line = json_span_trim((json_span){at, stop ? stop : end});
        if (line.at < line.end && list->class_names.count <= list->classes)
            TH_TRY(strings_add(&list->class_names, error, "%.*s", (int)json_span_bytes(line),
                               line.at));
        at = stop ? stop + 1 : end;
    }
    if (list->class_names.count != list->classes)
        strings_free(&list->class_names);
    return TH_OK;
}

static th_status read_names(const tfds_folder *folder, th_error *error)
{
    char *url;
    TH_TRY(string_format(&url, error, "%s%s.labels.txt", folder->path, folder->feature));
    byte_buffer stored = {0};
    decoded_text text = {0};
    th_status status = stream_read_object(folder->io, url, MOST_LABELS_BYTES, &stored, error);
    if (status == TH_OK)
        status = encoding_decode(stored.data, stored.bytes, &text, error);
    if (status == TH_OK)
        status = take_names(folder->list, &text, error);
    free(text.converted);
    free(stored.data);
    free(url);
    return excuse(status);
}

static th_status read_folder(const tfds_folder *folder, th_error *error)
{
    const shard_list *list = folder->list;
    size_t bytes = strlen(folder->path);
    for (int64_t index = 0; index < list->urls.count; index++) {
        const char *url = list->urls.items[index];
        if (strncmp(url, folder->path, bytes) != 0 || strchr(url + bytes, '/') ||
            !split_tfds_ending(url, &(int64_t){0}, &(int64_t){0}) ||
            shard_list_facts(list, index)->samples >= 0)
            return TH_OK;
    }
    TH_TRY(read_json(folder, "dataset_info.json", take_counts, error));
    if (list->classes > 0)
        return TH_OK;
    TH_TRY(read_json(folder, "features.json", take_classes, error));
    return list->classes > 0 ? read_names(folder, error) : TH_OK;
}

th_status tfds_complete(shard_list *list, const th_io *io, const char *target, th_error *error)
{
    char *path = NULL, *feature = NULL;
    th_status status = location_parent(list->urls.items[0], &path, error);
    if (status == TH_OK)
        status = string_format(&feature, error, "%.*s", (int)strcspn(target, ";"), target);
    if (status == TH_OK)
        status = read_folder(&(tfds_folder){list, io, path, feature}, error);
    free(path);
    free(feature);
    return status;
}
