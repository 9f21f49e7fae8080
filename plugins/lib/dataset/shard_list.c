#include "shard_list.h"

#include "json_file.h"
#include "location.h"

th_status shards_check_size(int64_t count, uint64_t bytes, const char *url, th_error *error)
{
    if (count > MOST_SHARDS)
        return th_fail(error, TH_INVALID, "%.200s: there are more than %s shards", url,
                       grouped(MOST_SHARDS).text);
    if (bytes > MOST_NAME_BYTES)
        return th_fail(error, TH_INVALID, "%.200s: the shards' names take more than %s bytes", url,
                       grouped(MOST_NAME_BYTES).text);
    return TH_OK;
}

th_status shard_list_add(shard_list *list, const char *url, th_error *error)
{
    TH_TRY(shards_check_size(list->urls.count + 1, list->urls.bytes + strlen(url), url, error));
    TH_TRY(bytes_append(&list->facts, &(shard_facts){-1, -1, -1}, sizeof(shard_facts), error));
    return strings_add(&list->urls, error, "%s", url);
}

void shard_list_free(shard_list *list)
{
    strings_free(&list->urls);
    strings_free(&list->class_names);
    free(list->facts.data);
}

th_status shard_list_pick(shard_list *list, int64_t first, split_picker *picker, const char *source,
                          th_error *error)
{
    string_list *urls = &list->urls;
    if (urls->count == first)
        return TH_OK;
    bool *taken = malloc(urls->count - first);
    if (!taken)
        return fail_memory(error);
    th_status status =
        split_pick(picker, source, urls->items + first, urls->count - first, taken, error);
    int64_t kept = first;
    for (int64_t index = first; index < urls->count; index++) {
        if (status == TH_OK && !taken[index - first]) {
            free(urls->items[index]);
            continue;
        }
        *shard_list_facts(list, kept) = *shard_list_facts(list, index);
        urls->items[kept++] = urls->items[index];
    }
    urls->count = kept;
    list->facts.bytes = kept * sizeof(shard_facts);
    free(taken);
    return status;
}

static bool same_names(const string_list *one, const string_list *other)
{
    for (int64_t index = 0; index < one->count && index < other->count; index++)
        if (strcmp(one->items[index], other->items[index]) != 0)
            return false;
    return true;
}

/* Several indexes may make one list, as long as they give no class two names. */
static th_status adopt_classes(shard_list *list, const shard_list *index, const char *url,
                               th_error *error)
{
    if (!same_names(&list->class_names, &index->class_names))
        return th_fail(error, TH_INVALID,
                       "%s: its index numbers the classes unlike that of the shards before it; "
                       "pack them together",
                       url);
    for (int64_t name = list->class_names.count; name < index->class_names.count; name++)
        TH_TRY(strings_add(&list->class_names, error, "%s", index->class_names.items[name]));
    if (index->classes > list->classes)
        list->classes = index->classes;
    if (index->highest_label > list->highest_label)
        list->highest_label = index->highest_label;
    list->is_text |= index->is_text;
    return TH_OK;
}

static th_status read_classes(shard_list *list, const json_t *index, const char *url,
                              th_error *error)
{
    shard_list own = {.classes = json_count_of(index, "classes"),
                      .is_text = json_is_true(json_object_get(index, "is_text"))};
    const json_t *names = json_object_get(index, "class_names");
    th_status status = TH_OK;
    for (size_t at = 0; at < json_array_size(names) && status == TH_OK; at++) {
        const char *name = json_string_value(json_array_get(names, at));
        status = name ? strings_add(&own.class_names, error, "%s", name)
                      : th_fail(error, TH_DAMAGED, "%s: class name %zu is no text", url, at);
    }
    if (own.class_names.count > own.classes)
        own.classes = own.class_names.count;
    if (own.class_names.count == 0)
        own.highest_label = json_count_of(index, "highest_label");
    if (status == TH_OK && (own.classes > MOST_CLASSES || own.highest_label >= MOST_CLASSES))
        status = th_fail(error, TH_DAMAGED, "%s: declares too many classes", url);
    if (status == TH_OK)
        status = adopt_classes(list, &own, url, error);
    shard_list_free(&own);
    return status;
}

static th_status add_entry(shard_list *list, const json_t *entry, const char *folder,
                           const char *url, th_error *error)
{
    const char *name = json_text_of(entry, "url"), *crc32c = json_text_of(entry, "crc32c");
    if (!name || !*name)
        return th_fail(error, TH_DAMAGED, "%s: an entry of its shardlist has no url", url);
    if (strncmp(name, "pipe:", 5) == 0)
        return th_fail(error, TH_INVALID, "%s: names the command \"%s\", but no shell is run", url,
                       name);
    if (json_object_get(entry, "crc32c") &&
        (!crc32c || strlen(crc32c) != 8 || strspn(crc32c, "0123456789abcdefABCDEF") != 8))
        return th_fail(error, TH_DAMAGED, "%s: the crc32c of %s is not 8 hex digits", url, name);
    char *joined;
    TH_TRY(location_join(*name == '/' || strstr(name, "://") ? "" : folder, name, &joined, error));
    th_status status = shard_list_add(list, joined, error);
    free(joined);
    if (status != TH_OK)
        th_error_set(error, "%s: at %s", url, error->message);
    else
        *shard_list_facts(list, list->urls.count - 1) =
            (shard_facts){json_count_of(entry, "nsamples"), json_count_of(entry, "filesize"),
                          crc32c ? strtoll(crc32c, NULL, 16) : -1};
    return status;
}

static th_status add_entries(shard_list *list, json_file *index, const char *folder,
                             th_error *error)
{
    for (;;) {
        TH_TRY(json_file_next(index, error));
        if (!index->entry)
            return TH_OK;
        TH_TRY(add_entry(list, index->entry, folder, index->url, error));
    }
}

static th_status read_index(shard_list *list, json_file *index, th_error *error)
{
    const char *url = index->url;
    if (!json_is_array(json_object_get(index->head, "shardlist")))
        return th_fail(error, TH_UNSUPPORTED, "%s: is no index of shards: it has no shardlist%s",
                       url, json_object_get(index->head, "shards") ? "; try `plugin = mds`" : "");
    if (json_count_of(index->head, "wids_version") > 1)
        return th_fail(error, TH_FAILED, "%s: only wids_version 1 can be read", url);
    const char *base = json_text_of(index->head, "base");
    char *folder;
    TH_TRY(location_parent(url, &folder, error));
    th_status status = add_entries(list, index, base && *base ? base : folder, error);
    free(folder);
    return status == TH_OK ? read_classes(list, index->head, url, error) : status;
}

th_status shard_list_add_index(shard_list *list, const th_io *io, const char *url, th_error *error)
{
    json_file index;
    th_status status = json_file_open(&index, io, url, "shardlist", error);
    if (status == TH_OK)
        status = read_index(list, &index, error);
    json_file_close(&index);
    return status;
}

th_status shard_list_complete(shard_list *list, int64_t first, const shard_list *index,
                              th_error *error)
{
    json_t *places = json_object();
    int failed = !places;
    for (int64_t at = 0; at < index->urls.count && !failed; at++)
        failed = json_object_set_new_nocheck(places, index->urls.items[at], json_integer(at));
    bool related = false;
    for (int64_t at = first; at < list->urls.count && !failed; at++) {
        int64_t place = json_count_of(places, list->urls.items[at]);
        if (place >= 0)
            *shard_list_facts(list, at) = *shard_list_facts(index, place);
        related |= place >= 0;
    }
    json_decref(places);
    if (failed)
        return fail_memory(error);
    return related ? adopt_classes(list, index, list->urls.items[first], error) : TH_OK;
}
