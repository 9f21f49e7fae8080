#include "shard_set.h"

#include <inttypes.h>

#include "shard_search.h"

typedef struct tally {
    const th_host *host;
    bool wants_checksum;
    int64_t bytes;
    uint32_t crc32c;
} tally;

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
                       .rules = sample_rules_read(context)};
    split_picker picker = split_picker_new(context);
    const shard_search search = {context->io, format->is_shard,
                                 th_option_integer(context->options, "use_index"), &picker};
    th_status status = shard_search_run(&search, context->source, &set->shards, error);
    if (status == TH_OK && search.use_index && format->complete)
        status = format->complete(&set->shards, set->io, set->rules.target, error);
    if (status != TH_OK) {
        shard_set_destroy(set);
        return status;
    }
    const shard_list *shards = &set->shards;
    info->shard_count = shards->urls.count;
    info->classes = shards->classes;
    info->is_text = shards->is_text;
    if (shards->class_names.count == shards->classes)
        info->class_names = (const char *const *)shards->class_names.items;
    *dataset = set;
    return TH_OK;
}

void shard_set_destroy(void *dataset)
{
    shard_set *set = dataset;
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
