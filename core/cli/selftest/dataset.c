/* The promises of trainhost/dataset.h, on the first shards of a source. */
#include "base/checksum.h"
#include "base/nonce.h"
#include "base/thread.h"
#include "config/run_keys.h"
#include "config/url.h"
#include "data/source.h"
#include "selftest.h"

#include <inttypes.h>

#define MOST_SHARDS THREADS

static run_config config;
static source data;
static int64_t shard_count;
static uint32_t digests[MOST_SHARDS];

static th_status open_source(source *into, const split_config *how)
{
    return source_open(into, &config, how, tested.space->stores, NULL, &check_error);
}

static void it_finds_the_shards(void)
{
    require_ok(open_source(&data, &config.train));
    require(data.info.shard_count > 0, "it finds none, and does not say so");
    for (int64_t i = 0; data.info.class_names && i < data.info.classes; i++)
        require(data.info.class_names[i], "class %" PRId64 " has no name", i);
    shard_count = MIN(data.info.shard_count, MOST_SHARDS);
}

static uint32_t add_array(uint32_t digest, const th_array *array)
{
    digest = checksum_crc32c(digest, &array->shape, sizeof array->shape);
    return checksum_crc32c(digest, array->data, (uint64_t)th_shape_bytes(&array->shape));
}

static th_status take(void *user, const source_record *one, th_error *error)
{
    uint32_t *digest = user;
    const th_array *target = &one->target->array;
    if (!*one->key)
        return th_fail(error, TH_FAILED, "record %" PRId64 " has no key", one->index);
    for (int i = 0; i < one->input_count; i++)
        if (one->inputs[i]->array.form == TH_FORM_ENCODED &&
            !(tested.plugin->dataset.flags & TH_DATASET_ENCODED))
            return th_fail(error, TH_FAILED, "it gives image files, but lacks TH_DATASET_ENCODED");
    bool has_labels = data.info.classes && target->shape.type == TH_INT64;
    for (int64_t i = 0; has_labels && i < th_shape_count(&target->shape); i++) {
        int64_t label = ((const int64_t *)target->data)[i];
        if (label < 0 || label >= data.info.classes)
            return th_fail(error, TH_FAILED,
                           "\"%s\" has the label %" PRId64 ", but it declares %" PRId64 " classes",
                           one->key, label, data.info.classes);
    }
    *digest = checksum_crc32c(one->index ? *digest : 0, one->key, strlen(one->key));
    for (int i = 0; i < one->input_count; i++)
        *digest = add_array(*digest, &one->inputs[i]->array);
    *digest = add_array(*digest, target);
    return TH_OK;
}

static void its_records_are_as_it_declares(void)
{
    for (int64_t i = 0; i < shard_count; i++)
        require_ok(source_read(&data, i, take, &digests[i], &check_error));
}

/* The last shard first. */
static th_status read_again(void *from, int64_t index, int worker, th_error *error)
{
    (void)worker;
    index = shard_count - 1 - index;
    uint32_t digest = 0;
    TH_TRY(source_read(from, index, take, &digest, error));
    return digest == digests[index]
               ? TH_OK
               : th_fail(error, TH_FAILED, "%s gives other records", data.shards[index].url);
}

static void a_later_epoch_reads_the_same(void)
{
    require_ok(thread_run_tasks(1, shard_count, read_again, &data, &check_error));
}

static void threads_read_shards_at_once(void)
{
    if (shard_count == 1)
        check_skip("the source has one shard");
    require_ok(thread_run_tasks(THREADS, shard_count, read_again, &data, &check_error));
}

static void a_later_start_reads_the_same(void)
{
    static source later;
    require_ok(open_source(&later, &config.train));
    require(later.info.shard_count == data.info.shard_count, "it finds another number of shards");
    for (int64_t i = 0; i < data.info.shard_count; i++)
        require(text_equal(later.shards[i].fingerprint, data.shards[i].fingerprint),
                "%s has another fingerprint", data.shards[i].url);
    require_ok(thread_run_tasks(1, shard_count, read_again, &later, &check_error));
    source_close(&later);
}

static th_status refuse(void *calls, const th_record *record, th_error *error)
{
    (void)record;
    ++*(int64_t *)calls;
    return th_fail(error, TH_CONFLICT, "enough");
}

static void a_failing_emit_ends_the_shard(void)
{
    int64_t index = 0, calls = 0;
    while (index < shard_count - 1 && data.shards[index].samples == 0)
        index++;
    th_status status =
        tested.plugin->dataset.read_shard(data.dataset, index, refuse, &calls, &check_error);
    require(calls == 1, "it emits %" PRId64 " records", calls);
    require(status == TH_CONFLICT, "it does not pass the status on");
}

static void a_missing_source_is_an_error(void)
{
    static source absent;
    static split_config elsewhere;
    elsewhere.dataset = (component){tested.plugin, options_for(tested.plugin)};
    char *url =
        url_join(kept(url_parent(options_text(tested.options, "source"))), nonce_new().text);
    options_give(elsewhere.dataset.options, "source", kept(url), tested.options->origin);
    th_status status = open_source(&absent, &elsewhere);
    if (status == TH_OK && absent.info.shard_count)
        status = source_read(&absent, 0, take, &(uint32_t){0}, &check_error);
    source_close(&absent);
    require(status != TH_OK && *check_error.message, "it gives no failure, or no message");
}

th_status dataset_suite(th_error *error)
{
    static const check opening[] = {CHECK(it_finds_the_shards)};
    static const check first[] = {CHECK(its_records_are_as_it_declares)};
    static const check checks[] = {
        CHECK(a_later_epoch_reads_the_same), CHECK(threads_read_shards_at_once),
        CHECK(a_later_start_reads_the_same), CHECK(a_failing_emit_ends_the_shard),
        CHECK(a_missing_source_is_an_error)};
    if (!options_text(tested.options, "source"))
        return th_fail(error, TH_INVALID, "a data set is tested on data: trainhost selftest %s URL",
                       tested.given->words.items[0]);
    config.train = (split_config){.section = "train", .dataset = {tested.plugin, tested.options}};
    config.cache = options_from_section(&tested.space->settings, "cache", cache_keys, NULL, false);
    options_complete(config.cache);
    TH_TRY(settings_report(&tested.space->settings, error));
    if (checks_run(opening, TH_COUNT(opening)) && shard_count && checks_run(first, TH_COUNT(first)))
        checks_run(checks, TH_COUNT(checks));
    source_close(&data);
    return TH_OK;
}
