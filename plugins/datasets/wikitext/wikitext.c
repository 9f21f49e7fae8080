/* A text as blocks of word ids. The vocabulary needs all of it, so `create` reads it once and keeps
 * the ids, at under two bytes each for English; shards are runs of whole blocks. */
#include <inttypes.h>

#include "dataset/blocks.h"
#include "text_file.h"
#include "vocabulary.h"
#include "words.h"

#define UNKNOWN "<unk>"

enum {
    SHARD_TOKENS = 1 << 16
};

typedef struct text_shard {
    uint64_t start; /* among the ids' bytes */
    char fingerprint[64];
} text_shard;

typedef struct text_set {
    char *url;
    int64_t block;
    int64_t shard_blocks;
    uint64_t memory_limit;
    bool is_fixed; /* the vocabulary is [train]'s */
    vocabulary known;
    int64_t tokens;
    block_layout layout;
    byte_buffer ids;    /* variable-length integers */
    byte_buffer shards; /* of text_shard */
} text_set;

static const th_option *const options[] = {
    TH_OPTION("block", TH_OPTION_INTEGER, "the tokens of one sample", .fallback = "35",
              .range = "[1, 1e6]"),
    TH_OPTION("split", TH_OPTION_CHOICE,
              "which text of a zip or a folder; train in [train], valid in [eval]",
              .choices = "train|valid|test", .flags = TH_OPTION_PER_SPLIT),
    TH_OPTION("add_unknown", TH_OPTION_BOOL, "end the vocabulary with <unk> if the text has none",
              .fallback = "false"),
    NULL,
};

static text_shard *shard_at(const text_set *set, int64_t index)
{
    return (text_shard *)set->shards.data + index;
}

static th_status number_word(text_set *set, const char *word, int64_t *id, th_error *error)
{
    *id = vocabulary_find(&set->known, word);
    if (*id >= 0)
        return TH_OK;
    if (!set->is_fixed) {
        *id = set->known.words.count;
        return vocabulary_add(&set->known, word, error);
    }
    *id = vocabulary_find(&set->known, UNKNOWN);
    if (*id >= 0)
        return TH_OK;
    return th_fail(error, TH_INVALID,
                   "\"%.80s\" is not in [train]'s vocabulary, which has no " UNKNOWN
                   " to stand for it; set [train] add_unknown = true",
                   word);
}

static th_status take_word(void *user, const char *word, th_error *error)
{
    text_set *set = user;
    int64_t id;
    TH_TRY(number_word(set, word, &id, error));
    if (set->ids.bytes + set->known.bytes > set->memory_limit)
        return th_fail(error, TH_INVALID,
                       "the ids and words up to here take more than [cache] limit, %s bytes; raise "
                       "the limit",
                       grouped(set->memory_limit).text);
    if (set->tokens++ % (set->shard_blocks * set->block) == 0)
        TH_TRY(bytes_append(&set->shards, &(text_shard){.start = set->ids.bytes},
                            sizeof(text_shard), error));
    uint8_t encoded[10];
    size_t bytes = 0;
    for (; id >= 0x80; id >>= 7)
        encoded[bytes++] = id | 0x80;
    encoded[bytes++] = id;
    return bytes_append(&set->ids, encoded, bytes, error);
}

static th_status read_text(text_set *set, const th_dataset_context *context, th_error *error)
{
    for (int64_t id = 0; set->is_fixed && id < context->classes; id++)
        TH_TRY(vocabulary_add(&set->known, context->class_names[id], error));
    byte_stream *stream;
    th_status status = text_file_open(context, &set->url, &stream, error);
    if (status == TH_OK)
        status = words_read(stream, take_word, set, error);
    stream_close(stream);
    TH_TRY(status);
    TH_TRY(blocks_lay_out(&set->layout, set->url, set->tokens, set->block, SHARD_TOKENS, error));
    if (!set->is_fixed && th_option_integer(context->options, "add_unknown"))
        return number_word(set, UNKNOWN, &(int64_t){0}, error);
    return TH_OK;
}

/* A shard's last target is the first id of the next, so that counts too. */
static void make_fingerprint(text_set *set, int64_t index)
{
    text_shard *shard = shard_at(set, index);
    const uint8_t *start = set->ids.data + shard->start, *end = start;
    uint64_t id;
    for (index_range left = blocks_tokens_of(&set->layout, index); left.first < left.end;
         left.first++)
        varint_read(&end, set->ids.data + set->ids.bytes, &id);
    snprintf(shard->fingerprint, sizeof shard->fingerprint,
             "%" PRId64 "-%" PRId64 "-%016" PRIx64 "-%016" PRIx64, set->block, index,
             set->known.hash, bytes_hash(0, start, end - start));
}

static void destroy(void *dataset)
{
    text_set *set = dataset;
    vocabulary_free(&set->known);
    free(set->url);
    free(set->ids.data);
    free(set->shards.data);
    free(set);
}

static th_status create(const th_dataset_context *context, void **dataset, th_dataset_info *info,
                        th_error *error)
{
    text_set *set = malloc(sizeof *set);
    if (!set)
        return fail_memory(error);
    int64_t block = th_option_integer(context->options, "block");
    *set = (text_set){.block = block,
                      .shard_blocks = (SHARD_TOKENS + block - 1) / block,
                      .memory_limit = context->memory_limit,
                      .is_fixed = context->class_names != NULL};
    th_status status = read_text(set, context, error);
    if (status != TH_OK) {
        destroy(set);
        return status;
    }
    info->shard_count = set->layout.shard_count;
    for (int64_t index = 0; index < info->shard_count; index++)
        make_fingerprint(set, index);
    info->classes = set->known.words.count;
    info->class_names = (const char *const *)set->known.words.items;
    info->is_text = 1;
    *dataset = set;
    return TH_OK;
}

static void describe_shard(void *dataset, int64_t index, th_shard *shard)
{
    const text_set *set = dataset;
    shard->url = set->url;
    const index_range samples = blocks_samples_of(&set->layout, index);
    shard->samples = samples.end - samples.first;
    shard->fingerprint = shard_at(set, index)->fingerprint;
}

static th_status read_shard(void *dataset, int64_t index, th_emit emit, void *user, th_error *error)
{
    const text_set *set = dataset;
    const uint8_t *at = set->ids.data + shard_at(set, index)->start;
    block_cutter cutter = block_cutter_new(&set->layout, index, emit, user);
    th_status status = TH_OK;
    for (index_range left = blocks_tokens_of(&set->layout, index);
         left.first < left.end && status == TH_OK; left.first++) {
        uint64_t id;
        varint_read(&at, set->ids.data + set->ids.bytes, &id);
        status = block_cutter_add(&cutter, &(int64_t){(int64_t)id}, 1, error);
    }
    free(cutter.ids.data);
    return status;
}

static const th_dataset table = {
    .size = sizeof table,
    .flags = TH_DATASET_NAMES_CLASSES,
    .create = create,
    .destroy = destroy,
    .describe_shard = describe_shard,
    .read_shard = read_shard,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_DATASET, .name = "wikitext", .options = options,
                    .table = &table, .summary = "a text, or WikiText's zip, as blocks of word ids"))
