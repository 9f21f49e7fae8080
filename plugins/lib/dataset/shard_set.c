#include "shard_set.h"

#include <inttypes.h>

#include "shard_search.h"
#include "target.h"

typedef struct tally {
    const th_host *host;
    bool wants_checksum;
    int64_t bytes;
    uint32_t crc32c;
} tally;

/* Ends the reading at once where the target is a field that happens to be called "folder". */
static th_status watch_learning(void *user, const th_record *record, th_error *error)
{
    (void)record, (void)error;
    label_rules *labels = user;
    labels->is_learning = labels->names.count > 0;
    return labels->is_learning ? TH_OK : TH_UNSUPPORTED;
}

/* Only the shards themselves tell which folders there are. */
static th_status learn_folders(shard_set *set, th_error *error)
{
    label_rules *labels = &set->labels;
    labels->is_learning = true;
    for (int64_t index = 0; index < set->shards.urls.count && labels->is_learning; index++) {
        if (index == 1)
            set->host->say(TH_LEVEL_INFO, "reading all shards for the names of their folders; "
                                          "`class_names` or `trainhost index` spares this");
        th_status status = shard_set_read(set, index, watch_learning, labels, error);
        if (labels->is_learning)
            TH_TRY(status);
    }
    return labels_settle(labels, error);
}

/* The first that has names gives them: the option, the index, [train], the folders. But [eval]'s
 * index of folders lacks those that only [train] has. */
static th_status find_class_names(shard_set *set, const th_dataset_context *context,
                                  th_error *error)
{
    label_rules *labels = &set->labels;
    const string_list *indexed = &set->shards.class_names;
    bool by_folder = strcmp(set->rules.target, TARGET_FOLDER) == 0;
    TH_TRY(labels_read(labels, context, error));
    if (set->shards.is_text)
        return TH_OK;
    if (by_folder)
        TH_TRY(labels_adopt(labels, context->class_names, context->classes, true, error));
    TH_TRY(labels_adopt(labels, (const char *const *)indexed->items, indexed->count, false, error));
    TH_TRY(labels_adopt(labels, context->class_names, context->classes, true, error));
    return by_folder && !labels->classes ? learn_folders(set, error) : TH_OK;
}

static th_status find_shards(shard_set *set, const th_dataset_context *context, th_error *error)
{
    const shard_format *format = set->format;
    split_picker picker = split_picker_new(context);
    const shard_search search = {context->io, format->is_shard,
                                 th_option_integer(context->options, "use_index"), &picker, false};
    TH_TRY(shard_search_run(&search, context->source, &set->shards, error));
    if (search.use_index && format->complete)
        TH_TRY(format->complete(&set->shards, set->io, set->rules.target, error));
    return find_class_names(set, context, error);
}

th_status shard_set_create(const shard_format *format, const th_dataset_context *context,
                           void **dataset, th_dataset_info *info, th_error *error)
{
    shard_set *set = malloc(sizeof *set);
    if (!set)
        return fail_memory(error);
    *set = (shard_set){.format = format,
                       .host = context->host,
                       .io = context->io,
                       .has_begun = context->has_begun,
                       .rules = sample_rules_read(context, &format->usual, &set->labels)};
    th_status status = find_shards(set, context, error);
    if (status != TH_OK) {
        shard_set_destroy(set);
        return status;
    }
    const shard_list *shards = &set->shards;
    info->shard_count = shards->urls.count;
    info->classes = shards->classes;
    if (shards->highest_label > 0 && shards->highest_label + 1 >= shards->classes &&
        shards->highest_label >= set->labels.first)
        info->classes = shards->highest_label + 1 - set->labels.first;
    info->is_text = shards->is_text;
    if (shards->class_names.count == info->classes)
        info->class_names = (const char *const *)shards->class_names.items;
    labels_describe(&set->labels, info);
    *dataset = set;
    return TH_OK;
}

void shard_set_destroy(void *dataset)
{
    shard_set *set = dataset;
    labels_free(&set->labels);
    shard_list_free(&set->shards);
    free(set);
}

void shard_set_describe(void *dataset, int64_t index, th_shard *shard)
{
    const shard_set *set = dataset;
    shard->url = set->shards.urls.items[index];
    shard->samples = shard_list_facts(&set->shards, index)->samples;
}

static void tally_add(void *user, const void *data, uint64_t bytes)
{
    tally *seen = user;
    seen->bytes += (int64_t)bytes;
    if (seen->wants_checksum)
        seen->crc32c = seen->host->crc32c(seen->crc32c, data, bytes);
}

static th_status verify(const char *url, const shard_facts *facts, const tally *seen,
                        th_error *error)
{
    const char *remedy = "if the shard was changed on purpose, run `trainhost index` again";
    if (facts->bytes >= 0 && facts->bytes != seen->bytes)
        return th_fail(error, TH_DAMAGED, "%s: has %s bytes, but its index says %s; %s", url,
                       grouped(seen->bytes).text, grouped(facts->bytes).text, remedy);
    if (facts->crc32c >= 0 && facts->crc32c != seen->crc32c)
        return th_fail(error, TH_DAMAGED,
                       "%s: is damaged: its checksum is %08" PRIx32
                       ", but its index says %08" PRIx64 "; %s",
                       url, seen->crc32c, facts->crc32c, remedy);
    return TH_OK;
}

th_status shard_set_read(void *dataset, int64_t index, th_emit emit, void *user, th_error *error)
{
    shard_set *set = dataset;
    const char *url = set->shards.urls.items[index];
    const shard_facts *facts = shard_list_facts(&set->shards, index);
    tally seen = {.host = set->host, .wants_checksum = facts->crc32c >= 0};
    byte_stream *stream = NULL;
    sample *record;
    th_status status = sample_new(&set->rules, url, emit, user, &record, error);
    if (status == TH_OK)
        status = stream_open(set->io, url, tally_add, &seen, &stream, error);
    if (status == TH_OK)
        status = set->format->read(set, &stream, record, error);
    if (status == TH_OK)
        status = stream_finish(stream, error);
    if (status == TH_OK)
        status = verify(url, facts, &seen, error);
    stream_close(stream);
    sample_free(record);
    return status;
}
