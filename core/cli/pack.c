/* trainhost pack: writes a split, shuffled, as WebDataset shards and their index.
 *
 * Nothing is ever replaced. The bytes depend only on the data, the seed and the shard size, and a
 * store takes a write of what it already has as a success, so the same command may be run again. */
#include "base/checksum.h"
#include "base/message.h"
#include "commands.h"
#include "config/url.h"
#include "flags.h"
#include "index_file.h"
#include "pack_shuffle.h"
#include "pack_tar.h"
#include "train/job.h"

#include <inttypes.h>

#define DEFAULT_SHARD_BYTES (64 * MIB)

typedef struct packer {
    storage *stores;
    const char *folder;
    uint64_t shard_bytes;
    json_t *index;
    int64_t samples;
    int64_t classes;

    /* The shard that is being filled. */
    char *tar;
    uint64_t capacity;
    uint64_t filled;
    int64_t count;
    char *last_key;
} packer;

static th_status explain_conflict(const char *url, th_status status, th_error *error)
{
    if (status != TH_CONFLICT)
        return status;
    return th_fail(error, TH_INVALID, "%s: is there with other content; pack into another folder",
                   url);
}

static th_status finish_shard(packer *work, th_error *error)
{
    uint64_t bytes = (uint64_t)(tar_put_end(work->tar + work->filled) - work->tar);
    json_t *shards = index_file_shards(work->index);
    char *name = text_format("shard-%06zu.tar", json_array_size(shards));
    char *url = url_join(work->folder, name);
    th_status status = explain_conflict(
        url, storage_put(work->stores, url, work->tar, bytes, TH_WRITE_IF_ABSENT, NULL, error),
        error);
    if (status == TH_OK)
        message_info("%s: %s samples, %s", url, text_number(work->count).text,
                     text_bytes(bytes).text);
    json_array_append_new(
        shards, index_file_entry(name, work->count, bytes, checksum_crc32c(0, work->tar, bytes)));
    work->filled = 0;
    work->count = 0;
    free(url);
    free(name);
    return status;
}

/* Returns the bytes that the sample takes, and writes them unless `into` is NULL. */
static uint64_t put_sample(char *into, const char *key, const packed_sample *one)
{
    uint64_t bytes = 0;
    for (packed_file file = {0}; packed_sample_next(one, &file);) {
        char *name = text_format("%s.%s", key, file.extension);
        if (into)
            into = tar_put_file(into, name, file.content, file.bytes);
        bytes += tar_file_bytes(name, file.bytes);
        free(name);
    }
    return bytes;
}

/* A sample that is larger than a shard gets one of its own. */
static th_status make_room(packer *work, uint64_t bytes, th_error *error)
{
    if (work->count > 0 && work->filled + bytes + TAR_END_BYTES > work->shard_bytes)
        TH_TRY(finish_shard(work, error));
    if (bytes + TAR_END_BYTES <= work->capacity)
        return TH_OK;
    free(work->tar);
    work->tar = NULL;
    work->capacity = MAX(work->shard_bytes, bytes + TAR_END_BYTES);
    return memory_large(work->capacity, "a shard", (void **)&work->tar, error);
}

static th_status take_sample(void *user, const packed_sample *one, th_error *error)
{
    packer *work = user;
    /* Neighbours with one key would be read as one sample. */
    bool repeats = work->last_key && text_equal(work->last_key, one->data);
    free(work->last_key);
    work->last_key = text_format("%s%s", one->data, repeats ? "~" : "");
    TH_TRY(make_room(work, put_sample(NULL, work->last_key, one), error));
    work->filled += put_sample(work->tar + work->filled, work->last_key, one);
    work->count++;
    work->samples++;
    work->classes = MAX(work->classes, one->classes);
    return TH_OK;
}

static th_status pack_source(packer *work, source *data, const run_config *config,
                             const char *index_url, th_error *error)
{
    uint64_t limit = (uint64_t)options_integer(config->cache, "limit");
    TH_TRY(pack_shuffle(data, (uint64_t)options_integer(config->run, "seed"),
                        limit - MIN(work->shard_bytes, limit / 2), take_sample, work, error));
    if (work->samples == 0)
        return th_fail(error, TH_DAMAGED, "%s: holds no samples",
                       options_text(data->config->dataset.options, "source"));
    TH_TRY(finish_shard(work, error));
    index_file_set_classes(work->index, &data->info, work->classes);
    TH_TRY(explain_conflict(
        index_url,
        index_file_write(work->stores, index_url, work->index, TH_WRITE_IF_ABSENT, error), error));
    message_result("samples    %" PRId64, work->samples);
    message_result("shards     %zu", json_array_size(index_file_shards(work->index)));
    message_result("index      %s", index_url);
    return TH_OK;
}

static bool is_foreign_shard(const char *name)
{
    static const char *const signs[] = {".tar", ".tgz", ".tfrec", "-of-", ".mds"};
    bool is_shard = false;
    for (size_t i = 0; i < TH_COUNT(signs); i++)
        is_shard |= strstr(name, signs[i]) != NULL;
    const char *number = text_after(name, "shard-");
    bool is_own = number && text_equal(number + strspn(number, "0123456789"), ".tar");
    return is_shard && !is_own && *name != '.' && !text_ends_with(name, "/");
}

/* With an index, a folder stands for the shards in that alone. A user may be denied the listing. */
static th_status check_folder(const packer *work, th_error *error)
{
    listing entries = {0};
    th_status status = storage_list(work->stores, work->folder, false, &entries, error);
    if (status != TH_RETRY)
        status = TH_OK;
    for (size_t i = 0; i < entries.count && status == TH_OK; i++)
        if (is_foreign_shard(entries.items[i].name))
            status = th_fail(error, TH_INVALID,
                             "%s: holds other shards, such as %s, which the new index would hide; "
                             "pack into another folder",
                             work->folder, entries.items[i].name);
    listing_free(&entries);
    return status;
}

/* [train] is opened for [eval] too where it numbers the classes. */
static th_status pack_split(packer *work, const run_config *config, bool evaluating,
                            th_error *error)
{
    if (evaluating && !config->eval.section)
        return th_fail(error, TH_INVALID, "%s: has no [eval] section", config->run->owner->source);
    source train = {0}, eval = {0};
    char *index_url = url_join(work->folder, INDEX_NAME);
    th_status status = storage_check_writable(work->stores, index_url, error);
    if (status == TH_OK)
        status = check_folder(work, error);
    if (status == TH_OK && (!evaluating || source_finds_class_names(&config->eval)))
        status = source_open(&train, config, &config->train, work->stores, NULL, error);
    if (status == TH_OK && evaluating)
        status = source_open(&eval, config, &config->eval, work->stores, &train.info, error);
    if (status == TH_OK)
        status = pack_source(work, evaluating ? &eval : &train, config, index_url, error);
    source_close(&eval);
    source_close(&train);
    free(index_url);
    return status;
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    if (given->words.count == 0)
        return th_fail(error, TH_INVALID, "pack needs the folder to write to: a path or a URL");
    TH_TRY(url_check(given->words.items[0], error));
    int64_t evaluating, shard_bytes;
    TH_TRY(flag_read_split(given, &evaluating, error));
    TH_TRY(flag_read(given, FLAG_SHARD_SIZE,
                     TH_OPTION("shard-size", TH_OPTION_BYTES, "", .range = "[1, 1e12]"),
                     &shard_bytes, error));
    packer work = {.stores = space->stores,
                   .folder = given->words.items[0],
                   .shard_bytes = shard_bytes ? (uint64_t)shard_bytes : DEFAULT_SHARD_BYTES,
                   .index = index_file_new()};
    job settled;
    th_status status = job_open(&settled, space, error);
    if (status == TH_OK)
        status = pack_split(&work, &settled.config, evaluating, error);
    job_close(&settled);
    json_decref(work.index);
    free(work.last_key);
    free(work.tar);
    return status;
}

const command pack_command = {
    .name = "pack",
    .usage = "pack -c run.ini URL",
    .summary = "write a split, shuffled, as WebDataset shards",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_SPLIT) | FLAG_BIT(FLAG_SHARD_SIZE),
    .needs_config = true,
    .most_words = 1,
    .run = run,
};
