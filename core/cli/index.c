/* trainhost index: counts existing shards, and writes an index.json beside them. */
#include "base/checksum.h"
#include "base/message.h"
#include "base/thread.h"
#include "commands.h"
#include "config/run_keys.h"
#include "config/url.h"
#include "index_file.h"

#include <internal/encoding.h>
#include <internal/json_weight.h>

#define MOST_INDEX_BYTES (256 * MIB)
#define MOST_INDEX_WEIGHT (1536 * MIB) /* a little more than that of MAX_SHARDS entries */
#define PIECE_BYTES (8 * MIB)

typedef struct finding {
    int64_t classes;
    bool has_first_class;
    th_object object; /* with its crc32c */
} finding;

typedef struct survey {
    storage *stores;
    run_config config; /* only [train] and [cache], so that no run.ini is needed */
    source data;
    finding *findings; /* one for each shard */
} survey;

static th_status read_settings(survey *work, workspace *space, const char *shards, th_error *error)
{
    settings *all = &space->settings;
    const origin here = {"trainhost index", 0};
    const char *name = settings_value(all, "train", "plugin");
    if (!name)
        name = strstr(shards, ".tfrec") ? "tfrecord" : "webdataset";
    component *dataset = &work->config.train.dataset;
    dataset->plugin = run_config_load(all, space->plugins, TH_KIND_DATASET, name, here);
    const char *task_name = settings_value(all, "task", "plugin");
    const plugin *task =
        task_name ? run_config_load(all, space->plugins, TH_KIND_TASK, task_name, here) : NULL;
    TH_TRY(settings_report(all, error));
    work->config.train.target_kind = task ? task->task.target_kind : TH_TARGET_CLASSES;

    settings_put(all, "train", "plugin", name, here);
    settings_put(all, "train", "source", shards, here);
    dataset->options =
        options_from_section(all, "train", train_keys, dataset->plugin->options, false);
    if (!options_find(dataset->options, "use_index"))
        return th_fail(error, TH_INVALID,
                       "the data set %s takes no such index: it knows its counts", name);
    options_give(dataset->options, "use_index", "false", here); /* the old one may be stale */
    if (options_find(dataset->options, "split"))
        options_give(dataset->options, "split", "all", here);
    options_complete(dataset->options);
    work->config.train.section = "train";
    work->config.cache = options_from_section(all, "cache", cache_keys, NULL, false);
    options_complete(work->config.cache);
    storage_prepare_sections(work->stores, all);
    return settings_report(all, error);
}

static th_status note_record(void *user, const source_record *record, th_error *error)
{
    (void)error;
    finding *found = user;
    int64_t classes = index_file_count_classes(record);
    if (record->index == 0)
        *found = (finding){.object = found->object};
    found->classes = MAX(found->classes, classes);
    found->has_first_class |= classes <= 1 || record->target->array.shape.rank > 0;
    return TH_OK;
}

static th_status compute_checksum(storage *stores, const char *url, th_object *object,
                                  th_error *error)
{
    void *piece;
    TH_TRY(memory_large(PIECE_BYTES, url, &piece, error));
    th_status status = TH_OK;
    object->crc32c = 0;
    for (uint64_t offset = 0; offset < object->bytes && status == TH_OK; offset += PIECE_BYTES) {
        uint64_t bytes = MIN(object->bytes - offset, PIECE_BYTES);
        status = storage_read(stores, url, object, offset, bytes, piece, error);
        if (status == TH_OK)
            object->crc32c = checksum_crc32c(object->crc32c, piece, bytes);
    }
    free(piece);
    return status;
}

static th_status survey_shard(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    survey *work = user;
    shard *one = &work->data.shards[index];
    finding *found = &work->findings[index];
    one->samples = -1; /* whatever shard_samples says */
    TH_TRY(storage_check_writable(work->stores, one->url, error));
    TH_TRY(storage_stat(work->stores, one->url, &found->object, error));
    TH_TRY(source_read(&work->data, index, note_record, found, error));
    if (found->object.flags & TH_OBJECT_HAS_CRC32C)
        return TH_OK;
    return compute_checksum(work->stores, one->url, &found->object, error);
}

static json_t *parse_index(const blob *file)
{
    decoded_text text;
    th_error ignored;
    bool usable = encoding_decode(file->data, file->object.bytes, &text, &ignored) == TH_OK &&
                  json_weight(text.data, text.bytes) <= MOST_INDEX_WEIGHT;
    json_t *index = usable ? json_loadb(text.data, text.bytes, 0, NULL) : NULL;
    free(text.converted);
    return index;
}

static th_status read_old_index(storage *stores, const char *url, json_t **index, th_error *error)
{
    blob file = {0};
    th_status status = storage_fetch(stores, url, MOST_INDEX_BYTES, NULL, &file, error);
    *index = status == TH_OK ? parse_index(&file) : index_file_new();
    free(file.data);
    if (status == TH_OK && !json_is_array(index_file_shards(*index)))
        return th_fail(error, TH_INVALID, "%s: is there, but is no index of shards; move it away",
                       url);
    return status == TH_NOT_FOUND ? TH_OK : status;
}

/* Adds to `entries`, by name, the index's other shards that still exist. */
static th_status keep_others(storage *stores, const char *folder, const json_t *index,
                             json_t *entries, th_error *error)
{
    size_t i;
    json_t *old;
    json_array_foreach (index_file_shards(index), i, old) {
        const char *name = json_member_text(old, "url");
        if (!name || json_object_get(entries, name))
            continue;
        char *url =
            url_scheme_bytes(name) || *name == '/' ? text_copy(name) : url_join(folder, name);
        th_status status = storage_stat(stores, url, &(th_object){0}, error);
        free(url);
        if (status == TH_OK)
            json_object_set(entries, name, old);
        else if (status != TH_NOT_FOUND)
            return status;
    }
    return TH_OK;
}

static void set_shards(json_t *index, json_t *entries)
{
    text_list names = {0};
    const char *name;
    json_t *one;
    json_object_foreach (entries, name, one)
        *list_add(&names) = text_copy(name);
    text_list_sort(&names);
    json_array_clear(index_file_shards(index));
    for (size_t i = 0; i < names.count; i++)
        json_array_append(index_file_shards(index), json_object_get(entries, names.items[i]));
    text_list_free(&names);
}

/* The old index's names must stay while other shards go by them. */
static th_status merge_classes(const survey *work, json_t *index, const finding *all,
                               bool has_others, const char *url, th_error *error)
{
    json_t *old_names = json_incref(json_object_get(index, "class_names"));
    int64_t first = options_integer(work->config.train.dataset.options, "first_label");
    const json_t *highest = json_object_get(index, "highest_label");
    int64_t old = highest ? MIN(json_integer_value(highest), INT32_MAX) + 1 - first
                          : json_integer_value(json_object_get(index, "classes"));
    int64_t classes = has_others || old_names ? MAX(all->classes, old) : all->classes;
    index_file_set_classes(index, &work->data.info, classes);
    const json_t *names = json_object_get(index, "class_names");
    bool agree = !old_names || !has_others || json_equal(old_names, names);
    json_decref(old_names);
    /* With it the count is right for any `first_label`. */
    if (!names && classes > 0 && (first > 0 || !all->has_first_class))
        json_object_set_new(index, "highest_label",
                            json_integer(MIN(classes, INT32_MAX) - 1 + first));
    else
        json_object_del(index, "highest_label");
    if (agree)
        return TH_OK;
    return th_fail(
        error, TH_INVALID,
        "%s: names other classes for its other shards; index all the folder's shards at once", url);
}

/* Train and test shards often share a folder, so its index is added to and not replaced. */
static th_status update_index(survey *work, const char *folder, json_t *entries, const finding *all,
                              th_error *error)
{
    char *url = url_join(folder, INDEX_NAME);
    size_t fresh = json_object_size(entries);
    json_t *index;
    th_status status = read_old_index(work->stores, url, &index, error);
    if (status == TH_OK)
        status = keep_others(work->stores, folder, index, entries, error);
    if (status == TH_OK)
        status = merge_classes(work, index, all, json_object_size(entries) > fresh, url, error);
    if (status == TH_OK) {
        set_shards(index, entries);
        status = index_file_write(work->stores, url, index, TH_WRITE_ALWAYS, error);
    }
    if (status == TH_OK)
        message_result("index      %s", url);
    json_decref(index);
    free(url);
    return status;
}

static th_status write_indexes(survey *work, th_error *error)
{
    json_t *folders = json_object(), *entries;
    int64_t samples = 0;
    finding all = {0};
    for (int64_t i = 0; i < work->data.info.shard_count; i++) {
        const shard *one = &work->data.shards[i];
        const finding *found = &work->findings[i];
        char *folder = url_parent(one->url), *name = url_name(one->url);
        if (!json_object_get(folders, folder))
            json_object_set_new_nocheck(folders, folder, json_object());
        json_object_set_new_nocheck(
            json_object_get(folders, folder), name,
            index_file_entry(name, one->samples, found->object.bytes, found->object.crc32c));
        samples += one->samples;
        all.classes = MAX(all.classes, found->classes);
        all.has_first_class |= found->has_first_class;
        free(folder);
        free(name);
    }
    message_result("samples    %lld", (long long)samples);
    message_result("shards     %lld", (long long)work->data.info.shard_count);
    th_status status = TH_OK;
    const char *folder;
    json_object_foreach (folders, folder, entries)
        if (status == TH_OK)
            status = update_index(work, folder, entries, &all, error);
    json_decref(folders);
    return status;
}

static th_status index_shards(survey *work, workspace *space, const char *shards, th_error *error)
{
    TH_TRY(read_settings(work, space, shards, error));
    TH_TRY(source_open(&work->data, &work->config, &work->config.train, work->stores, NULL, error));
    int64_t count = work->data.info.shard_count;
    work->findings = memory_new((size_t)count * sizeof *work->findings);
    TH_TRY(thread_run_tasks(READING_THREADS, count, survey_shard, work, error));
    return write_indexes(work, error);
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    if (given->words.count == 0)
        return th_fail(error, TH_INVALID,
                       "index needs the shards: a folder, a glob or a brace pattern, in quotes");
    buffer shards = {0}; /* a shell may have expanded the pattern */
    for (size_t i = 0; i < given->words.count; i++)
        buffer_join(&shards, "::", given->words.items[i]);
    survey work = {.stores = space->stores};
    th_status status = index_shards(&work, space, shards.data ? shards.data : "", error);
    source_close(&work.data);
    free(work.findings);
    free(shards.data);
    return status;
}

const command index_command = {
    .name = "index",
    .usage = "index SHARDS",
    .summary = "count existing shards once, and write their index",
    .flags = FLAGS_OF_SETTINGS,
    .most_words = SIZE_MAX,
    .run = run,
};
