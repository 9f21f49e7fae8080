/* Token ids that are made already. The files are one run of ids, and a shard reads its range. */
#include <inttypes.h>
#include <trainhost/helpers/random.h>

#include "dataset/location.h"
#include "dataset/shard_search.h"
#include "id_file.h"
#include "tokenizer/tokenizer.h"

typedef struct id_shard {
    const char *url;
    char fingerprint[17];
    char version[17];
} id_shard;

typedef struct id_set {
    const th_io *io;
    int64_t vocabulary;
    shard_list listed;
    id_file *files; /* one for each URL */
    block_layout layout;
    id_shard *shards;
} id_set;

static const th_option *const options[] = {
    TH_OPTION(
        "tokenizer", TH_OPTION_TEXT,
        "the tokenizer.json that made the ids, or its folder; by default that of [model] from"),
    TH_OPTION("vocabulary", TH_OPTION_INTEGER,
              "how many ids there are; by default the tokenizer's, or what llm.c's header implies",
              .range = "[1, 16777216]"),
    TH_OPTION("dtype", TH_OPTION_CHOICE,
              "of a file without a header; uint16, or uint32 where the vocabulary needs it",
              .choices = "uint8|uint16|uint32|int64"),
    BLOCK_OPTIONS,
    SPLIT_OPTION,
    NULL,
};

static bool holds_ids(const char *name)
{
    return location_ends_with(name, ".npy;.bin");
}

static th_status read_vocabulary(id_set *set, const th_options *keys, th_error *error)
{
    const char *url = th_option_text(keys, "tokenizer");
    set->vocabulary = th_option_integer(keys, "vocabulary");
    if (set->vocabulary || !url)
        return TH_OK;
    tokenizer *opened;
    TH_TRY(tokenizer_open(set->io, url, &opened, error));
    set->vocabulary = tokenizer_about(opened)->size;
    tokenizer_close(opened);
    return TH_OK;
}

typedef struct opening {
    id_set *set;
    const th_dataset_context *context;
    bare_form bare;
} opening;

static th_status open_file(void *user, int64_t index, th_error *error)
{
    const opening *job = user;
    id_file *file = &job->set->files[index];
    file->url = job->set->listed.urls.items[index];
    return id_file_open(file, job->context, job->bare, error);
}

static th_status open_files(id_set *set, const th_dataset_context *context, th_error *error)
{
    split_picker picker = split_picker_new(context);
    const shard_search search = {.io = set->io, .is_shard = holds_ids, .picker = &picker};
    TH_TRY(shard_search_run(&search, context->source, &set->listed, error));
    if (!(set->files = calloc(set->listed.urls.count, sizeof *set->files)))
        return fail_memory(error);
    opening job = {set, context, {set->vocabulary > 1 << 16 ? 4 : 2, false}};
    if (th_option_is_set(context->options, "dtype"))
        job.bare = (bare_form){1 << th_option_integer(context->options, "dtype"), true};
    return context->survey->run(context->survey, set->listed.urls.count, open_file, &job, error);
}

static th_status lay_out(id_set *set, const th_dataset_context *context, th_error *error)
{
    int64_t total = 0, shard_tokens = th_option_integer(context->options, "shard_tokens");
    for (id_file *file = set->files; file < set->files + set->listed.urls.count; file++) {
        if ((uint64_t)id_file_count(file) > (uint64_t)(MOST_TOKENS_IN_ALL - total))
            return blocks_fail_size(context->source, error);
        file->first = total;
        total += id_file_count(file);
        set->vocabulary = set->vocabulary ? set->vocabulary : file->vocabulary;
    }
    if (set->vocabulary <= 0)
        return th_fail(error, TH_INVALID,
                       "%s: does not say how many ids there are; set `tokenizer`, or `vocabulary` "
                       "(50257 for GPT-2's)",
                       context->source);
    return blocks_lay_out(&set->layout, context->source, total,
                          th_option_integer(context->options, "block"),
                          shard_tokens ? shard_tokens : blocks_usual_shard_tokens(total), error);
}

static index_range files_of(const id_set *set, index_range ids)
{
    return range_find_holders(&set->files->first, sizeof *set->files, set->listed.urls.count, ids);
}

/* Only the files' heads were read, so a change further on shows in their versions alone. */
static void make_shard(const id_set *set, index_range ids, id_shard *shard)
{
    const index_range files = files_of(set, ids);
    uint64_t hash = th_random(set->layout.block, ids.first - set->files[files.first].first);
    uint64_t version = 0;
    bool has_versions = true;
    for (const id_file *file = set->files + files.first; file < set->files + files.end; file++) {
        hash = th_random(th_random(hash, file->hash), id_file_count(file));
        version = bytes_hash(version, file->object.version, strlen(file->object.version) + 1);
        has_versions &= *file->object.version != 0;
    }
    shard->url = set->files[files.first].url;
    snprintf(shard->fingerprint, sizeof shard->fingerprint, "%016" PRIx64, hash);
    if (has_versions)
        snprintf(shard->version, sizeof shard->version, "%016" PRIx64, version);
}

static th_status open_set(id_set *set, const th_dataset_context *context, th_error *error)
{
    TH_TRY(read_vocabulary(set, context->options, error));
    TH_TRY(open_files(set, context, error));
    TH_TRY(lay_out(set, context, error));
    if (!(set->shards = calloc(set->layout.shard_count, sizeof *set->shards)))
        return fail_memory(error);
    for (int64_t index = 0; index < set->layout.shard_count; index++)
        make_shard(set, blocks_tokens_of(&set->layout, index), &set->shards[index]);
    return TH_OK;
}

static void destroy(void *dataset)
{
    id_set *set = dataset;
    shard_list_free(&set->listed);
    free(set->files);
    free(set->shards);
    free(set);
}

static th_status create(const th_dataset_context *context, void **dataset, th_dataset_info *info,
                        th_error *error)
{
    id_set *set = *dataset = calloc(1, sizeof *set);
    if (!set)
        return fail_memory(error);
    set->io = context->io;
    th_status status = open_set(set, context, error);
    info->shard_count = set->layout.shard_count;
    info->classes = set->vocabulary;
    info->is_text = 1;
    if (status != TH_OK)
        destroy(set);
    return status;
}

static void describe_shard(void *dataset, int64_t index, th_shard *shard)
{
    const id_set *set = dataset;
    const index_range samples = blocks_samples_of(&set->layout, index);
    shard->url = set->shards[index].url;
    shard->samples = samples.end - samples.first;
    shard->fingerprint = set->shards[index].fingerprint;
    shard->version = set->shards[index].version;
}

static th_status read_shard(void *dataset, int64_t index, th_emit emit, void *user, th_error *error)
{
    const id_set *set = dataset;
    const index_range ids = blocks_tokens_of(&set->layout, index), files = files_of(set, ids);
    block_cutter cutter = block_cutter_new(&set->layout, index, emit, user);
    th_status status = TH_OK;
    for (int64_t each = files.first; each < files.end && status == TH_OK; each++) {
        const id_file *file = &set->files[each];
        status = id_file_read(file, set->io, range_within(ids, file->first, id_file_count(file)),
                              set->vocabulary, &cutter, error);
    }
    free(cutter.ids.data);
    return status;
}

static const th_dataset table = {
    .size = sizeof table,
    .create = create,
    .destroy = destroy,
    .describe_shard = describe_shard,
    .read_shard = read_shard,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_DATASET, .name = "tokens", .options = options, .table = &table,
                    .extension = tokenizer_extension,
                    .summary = "token ids in .npy files, or in the .bin of nanoGPT and llm.c"))
