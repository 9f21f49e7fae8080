#include "text.h"

#include <inttypes.h>
#include <trainhost/helpers/random.h>

#include "dataset/location.h"
#include "dataset/splits.h"

#define USUAL_INPUT "text"
#define PLAIN_SUFFIXES ".txt;.txt.gz;.txt.zst;.txt.bz2;.txt.xz;.tokens;.raw"

/* Each shard of a packed file unpacks all that is before it, so its shards are larger. */
#define SHARDS_IN_PACKED 16
#define MOST_PACKED_SHARD_TOKENS (1 << 22)
#define MANY_SHARDS_IN_PACKED 64

typedef struct text_shard {
    const char *url;
    char fingerprint[17];
} text_shard;

static const th_option *const options[] = {
    TH_OPTION("tokenizer", TH_OPTION_TEXT,
              "a tokenizer.json, or its folder; by default that of [model] from",
              .flags = TH_OPTION_LOCATION),
    TH_OPTION("input", TH_OPTION_TEXT, "a table's column of text; with `target`, of prompts",
              .fallback = USUAL_INPUT),
    TH_OPTION("target", TH_OPTION_TEXT,
              "a table's column of completions: each row is a sample, and only these are scored"),
    TH_OPTION("end_token", TH_OPTION_TEXT,
              "follows each document or completion, or none; by default the tokenizer's"),
    BLOCK_OPTIONS,
    TH_OPTION("format", TH_OPTION_CHOICE, "what the files are; auto goes by name and content",
              .fallback = "auto", .choices = "auto|plain|table"),
    TABLE_QUOTES_OPTION,
    SPLIT_OPTION,
    NULL,
};

static bool is_text_or_table(const char *name)
{
    return location_ends_with(name, PLAIN_SUFFIXES) || table_is_named(name);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? bytes_hash(hash, text, strlen(text) + 1) : hash;
}

static th_status open_tokenizer(text_set *set, const th_options *keys, th_error *error)
{
    const char *url = th_option_text(keys, "tokenizer"), *end = th_option_text(keys, "end_token");
    if (!url)
        return th_fail(error, TH_INVALID,
                       "the data set `text` needs `tokenizer`, the URL of a tokenizer.json, unless "
                       "[model] from brings one");
    TH_TRY(tokenizer_open(set->io, url, &set->tokenizer, error));
    bool has_none = end && strcmp(end, "none") == 0;
    set->end_token = has_none ? -1
                     : end    ? tokenizer_find(set->tokenizer, end)
                              : tokenizer_about(set->tokenizer)->end;
    if (set->end_token >= 0 || has_none)
        return TH_OK;
    if (end)
        return th_fail(error, TH_INVALID, "%s: has no token \"%.80s\" for `end_token`", url, end);
    return th_fail(error, TH_INVALID,
                   "%s: does not say which token ends a text; set `end_token` to it, or to none",
                   url);
}

static th_status read_options(text_set *set, const th_options *keys, th_error *error)
{
    const char *input = th_option_text(keys, "input"), *target = th_option_text(keys, "target");
    set->block = th_option_integer(keys, "block");
    set->has_target = target != NULL;
    set->format = th_option_integer(keys, "format");
    if (target || strcmp(input, USUAL_INPUT) != 0) {
        if (set->format == FORMAT_PLAIN)
            return th_fail(error, TH_INVALID,
                           "`input` and `target` name a table's columns, but `format` is plain");
        set->format = FORMAT_TABLE;
    }
    set->columns[0].names = input;
    set->columns[1].names = target;
    set->query = (table_query){.io = set->io,
                               .columns = set->columns,
                               .column_count = target ? 2 : 1,
                               .ignores_quotes = !th_option_integer(keys, "quotes")};
    TH_TRY(open_tokenizer(set, keys, error));
    const int64_t numbers[] = {set->end_token, set->format, set->query.ignores_quotes,
                               target ? set->block : 0};
    set->identity = hash_text(hash_text(tokenizer_about(set->tokenizer)->identity, input), target);
    for (size_t i = 0; i < TH_COUNT(numbers); i++)
        set->identity = th_random(set->identity, numbers[i]);
    return TH_OK;
}

static int64_t count_of(const text_file *file)
{
    return findings_end(&file->found).count;
}

/* `each` is the tokens for one of a file's count. */
static int64_t choose_shard_tokens(const text_set *set, const th_dataset_context *context,
                                   int64_t total, int64_t each)
{
    const text_file *largest = NULL;
    for (const text_file *file = set->files; file < set->files + set->urls.count; file++)
        if (file->found.is_packed && (!largest || count_of(file) > count_of(largest)))
            largest = file;
    int64_t packed = largest ? count_of(largest) * each : 0;
    int64_t usual = blocks_usual_shard_tokens(total * each);
    int64_t for_packed = (int64_t)smaller(packed / SHARDS_IN_PACKED, MOST_PACKED_SHARD_TOKENS);
    int64_t chosen = th_option_integer(context->options, "shard_tokens");
    chosen = chosen ? chosen : usual > for_packed ? usual : for_packed;
    if (largest && packed / chosen > MANY_SHARDS_IN_PACKED) {
        th_error note;
        th_error_set(&note,
                     "%s: is compressed or not UTF-8, so each of its %s shards is read from the "
                     "file's start; it is faster as plain UTF-8, as Parquet or as smaller files",
                     largest->url, grouped(packed / chosen).text);
        context->host->say(TH_LEVEL_WARNING, note.message);
    }
    return chosen;
}

static th_status deal_rows(text_set *set, const th_dataset_context *context, int64_t rows,
                           th_error *error)
{
    int64_t longest = 1, cut = 0, unscored = 0;
    for (const text_file *file = set->files; file < set->files + set->urls.count; file++) {
        longest = file->found.longest > longest ? file->found.longest : longest;
        cut += file->found.cut_rows;
        unscored += file->found.unscored_rows;
    }
    if (rows > 0 && unscored == rows)
        return th_fail(error, TH_INVALID,
                       "%s: no row has a token of its `target` within a `block` of %" PRId64,
                       context->source, set->block);
    if (cut > 0) {
        th_error note;
        th_error_set(&note,
                     "%s: %s of %s rows are longer than a `block` of %" PRId64
                     " tokens, and lose their end; %s rows have nothing to score",
                     context->source, grouped(cut).text, grouped(rows).text, set->block,
                     grouped(unscored).text);
        context->host->say(TH_LEVEL_WARNING, note.message);
    }
    longest = (int64_t)smaller(longest, set->block);
    return blocks_deal(&set->layout, context->source, rows, longest,
                       choose_shard_tokens(set, context, rows, longest), error);
}

static th_status lay_out(text_set *set, const th_dataset_context *context, th_error *error)
{
    int64_t total = 0;
    for (text_file *file = set->files; file < set->files + set->urls.count; file++) {
        file->first = total;
        total += count_of(file);
        if (total > MOST_TOKENS_IN_ALL / (set->has_target ? set->block : 1))
            return blocks_fail_size(context->source, error);
    }
    if (set->has_target)
        return deal_rows(set, context, total, error);
    return blocks_lay_out(&set->layout, context->source, total, set->block,
                          choose_shard_tokens(set, context, total, 1), error);
}

/* Its tokens; with a `target`, its rows. */
static index_range content_of(const text_set *set, int64_t shard)
{
    return (set->has_target ? blocks_samples_of : blocks_tokens_of)(&set->layout, shard);
}

static index_range files_of(const text_set *set, index_range content)
{
    return range_find_holders(&set->files->first, sizeof *set->files, set->urls.count, content);
}

static th_status describe_shards(text_set *set, th_error *error)
{
    if (!(set->shards = calloc(set->layout.shard_count + 1, sizeof *set->shards)))
        return fail_memory(error);
    for (int64_t index = 0; index < set->layout.shard_count; index++) {
        const index_range content = content_of(set, index), files = files_of(set, content);
        uint64_t hash = th_random(set->identity, set->layout.block);
        hash = th_random(hash, content.first - set->files[files.first].first);
        for (int64_t file = files.first; file < files.end; file++)
            hash = th_random(hash, set->files[file].found.hash);
        text_shard *shard = &set->shards[index];
        shard->url = set->files[files.first].url;
        snprintf(shard->fingerprint, sizeof shard->fingerprint, "%016" PRIx64, hash);
    }
    return TH_OK;
}

static th_status open_set(text_set *set, const th_dataset_context *context, th_error *error)
{
    TH_TRY(read_options(set, context->options, error));
    TH_TRY(table_search(context, set->format == FORMAT_TABLE ? table_is_named : is_text_or_table,
                        &set->urls, error));
    TH_TRY(survey_files(set, context, error));
    TH_TRY(lay_out(set, context, error));
    return describe_shards(set, error);
}

static void destroy(void *dataset)
{
    text_set *set = dataset;
    for (int64_t index = 0; set->files && index < set->urls.count; index++) {
        table_close(set->files[index].table);
        findings_free(&set->files[index].found);
    }
    tokenizer_close(set->tokenizer);
    strings_free(&set->urls);
    free(set->files);
    free(set->shards);
    free(set);
}

static th_status create(const th_dataset_context *context, void **dataset, th_dataset_info *info,
                        th_error *error)
{
    text_set *set = malloc(sizeof *set);
    if (!set)
        return fail_memory(error);
    *set = (text_set){.io = context->io, .memory_limit = context->memory_limit};
    th_status status = open_set(set, context, error);
    if (status != TH_OK) {
        destroy(set);
        return status;
    }
    info->shard_count = set->layout.shard_count;
    info->classes = tokenizer_about(set->tokenizer)->size;
    info->is_text = 1;
    *dataset = set;
    return TH_OK;
}

static void describe_shard(void *dataset, int64_t index, th_shard *shard)
{
    const text_set *set = dataset;
    const index_range samples = blocks_samples_of(&set->layout, index);
    shard->url = set->shards[index].url;
    shard->samples = samples.end - samples.first;
    shard->fingerprint = set->shards[index].fingerprint;
}

static th_status read_tokens(const text_set *set, const text_file *file, index_range tokens,
                             block_cutter *cutter, th_error *error)
{
    const text_mark *marks = findings_marks(&file->found);
    const index_range held =
        range_find_holders(&marks->count, sizeof *marks, findings_mark_count(&file->found), tokens);
    const text_mark first = marks[held.first], end = marks[held.end];
    token_sink sink = {tokens, first.count, cutter};
    TH_TRY(file->found.is_table
               ? rows_read_joined(set, file, (index_range){first.place, end.place}, &sink, error)
               : plain_read(set, file, held, &sink, error));
    if (sink.next != end.count)
        return th_fail(error, TH_DAMAGED, "%s: has changed since its tokens were counted",
                       file->url);
    return TH_OK;
}

static th_status read_shard(void *dataset, int64_t index, th_emit emit, void *user, th_error *error)
{
    const text_set *set = dataset;
    const index_range content = content_of(set, index), files = files_of(set, content);
    block_cutter cutter = block_cutter_new(&set->layout, index, emit, user);
    th_status status = TH_OK;
    for (const text_file *file = set->files + files.first;
         file < set->files + files.end && status == TH_OK; file++) {
        const index_range own = range_within(content, file->first, count_of(file));
        if (own.first < own.end)
            status = set->has_target ? rows_read_samples(set, file, own, emit, user, error)
                                     : read_tokens(set, file, own, &cutter, error);
    }
    free(cutter.ids.data);
    return status;
}

static const th_dataset slots = {
    .size = sizeof slots,
    .create = create,
    .destroy = destroy,
    .describe_shard = describe_shard,
    .read_shard = read_shard,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_DATASET, .name = "text", .options = options, .table = &slots,
                    .extension = tokenizer_extension,
                    .summary = "plain text, or a table's column, through a tokenizer"))
