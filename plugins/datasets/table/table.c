/* A sample for each row of CSV, JSON Lines or Parquet files. A shard is a part of one file. */
#include <inttypes.h>

#include "classes.h"
#include "convert.h"
#include "dataset/location.h"
#include "dataset/shard_list.h"

#define MOST_REREAD_BYTES 1e10 /* of one file in an epoch, without a warning */

static const th_option *const options[] = {
    TH_OPTION("input", TH_OPTION_TEXT,
              "the column of images or text that the model sees; a, b or a glob for several",
              .fallback = USUAL_INPUT),
    TH_OPTION("target", TH_OPTION_TEXT, "the column that it predicts, likewise; or none",
              .fallback = USUAL_TARGET),
    TH_OPTION("ignore", TH_OPTION_TEXT,
              "the columns that a glob in `input` leaves out, beside the target's"),
    TH_OPTION("tokenizer", TH_OPTION_TEXT, "the path or URL of a tokenizer.json, for text",
              .flags = TH_OPTION_LOCATION),
    TH_OPTION("block", TH_OPTION_INTEGER,
              "the most tokens of a row; by default the model's positions",
              .range = "[1, 1048576]"),
    TH_OPTION("image_folder", TH_OPTION_TEXT,
              "where the images' paths start, if not beside the table"),
    TH_OPTION("shape", TH_OPTION_INTEGER, "of an input of numbers, such as height, width, channels",
              .range = "[1, 1e6]", .min_items = 1, .max_items = 3),
    TH_OPTION("drop_missing", TH_OPTION_BOOL, "leave out the rows that lack an input or the target",
              .fallback = "false"),
    TH_OPTION("decimal", TH_OPTION_CHOICE,
              "the decimal mark, where a file's numbers do not show it", .choices = "point|comma"),
    TABLE_QUOTES_OPTION,
    LABEL_OPTIONS,
    SPLIT_OPTION,
    NULL,
};

typedef struct table_shard {
    int64_t file;
    const counted_part *counted;
    char fingerprint[24], version[24];
} table_shard;

typedef struct table_set {
    choice chosen;
    string_list urls;
    table **files;
    findings *found;         /* for each file */
    const th_survey *survey; /* during `create` */
    byte_buffer shards;      /* of table_shard */
} table_set;

static th_status survey_file(void *user, int64_t index, th_error *error)
{
    table_set *set = user;
    const char *url = set->urls.items[index];
    TH_TRY(table_open(&set->chosen.query, url, &set->files[index], error));
    return findings_get(&set->found[index], &set->chosen, set->survey, url, set->files[index],
                        error);
}

static void settle_types(choice *chosen, const findings *found, int64_t count)
{
    chosen->length = 1;
    chosen->input_is_whole = chosen->target_is_whole = true;
    for (int64_t file = 0; file < count; file++) {
        chosen->length =
            found[file].longest > chosen->length ? found[file].longest : chosen->length;
        chosen->input_is_whole &= !found[file].input_has_reals;
        chosen->target_is_whole &= !found[file].target_has_reals;
    }
}

/* The fingerprint leaves out what other files decide, so that a file that two splits share is known
 * for the same. Nothing shows whether the images that a table names have changed. */
static th_status add_shard(table_set *set, int64_t file, const counted_part *counted,
                           th_error *error)
{
    const choice *chosen = &set->chosen;
    const th_object *object = table_object(set->files[file]);
    const uint64_t own[] = {object->bytes, counted->part.first_row, counted->part.rows,
                            chosen->words ? tokenizer_about(chosen->words)->identity : 0};
    const uint64_t shared[] = {chosen->length, chosen->input_is_whole, chosen->target_is_whole};
    table_shard shard = {.file = file, .counted = counted};
    snprintf(shard.fingerprint, sizeof shard.fingerprint, "%016" PRIx64,
             numbers_hash(0, own, TH_COUNT(own)));
    if (*object->version && !chosen->has_paths)
        snprintf(shard.version, sizeof shard.version, "%016" PRIx64,
                 bytes_hash(numbers_hash(0, shared, TH_COUNT(shared)), object->version,
                            strlen(object->version)));
    TH_TRY(shards_check_size((int64_t)(set->shards.bytes / sizeof shard) + 1, 0,
                             set->urls.items[file], error));
    return bytes_append(&set->shards, &shard, sizeof shard, error);
}

static void warn_of_packing(const th_host *host, const char *url, const findings *found)
{
    uint64_t bytes = 0, parts = found->parts.bytes / sizeof(counted_part);
    for (uint64_t index = 0; index < parts; index++)
        bytes += ((const counted_part *)found->parts.data)[index].part.bytes;
    if (!found->is_packed || (double)bytes * (double)parts < MOST_REREAD_BYTES)
        return;
    th_error notice;
    th_error_set(&notice,
                 "%s: is compressed or UTF-16, so it is read from its start for each of its %s "
                 "shards; it is faster as plain UTF-8, or as Parquet",
                 url, grouped(parts).text);
    host->say(TH_LEVEL_WARNING, notice.message);
}

static th_status make_shards(table_set *set, const th_dataset_context *context, th_error *error)
{
    int64_t rows = 0, samples = 0;
    for (int64_t file = 0; file < set->urls.count; file++) {
        const byte_buffer *parts = &set->found[file].parts;
        warn_of_packing(context->host, set->urls.items[file], &set->found[file]);
        for (uint64_t at = 0; at < parts->bytes; at += sizeof(counted_part)) {
            const counted_part *counted = (const counted_part *)(parts->data + at);
            rows += counted->part.rows;
            samples += counted->samples;
            if (counted->samples > 0)
                TH_TRY(add_shard(set, file, counted, error));
        }
    }
    const char *cause =
        set->chosen.drops_missing ? "lack a value" : "have the label -1, which means none";
    if (samples == 0)
        return rows ? th_fail(error, TH_INVALID, "%s: all its rows %s", context->source, cause)
                    : th_fail(error, TH_DAMAGED, "%s: has no rows", context->source);
    th_error_set(error, "%s: leaving out %s of %s rows, which %s", context->source,
                 grouped(rows - samples).text, grouped(rows).text, cause);
    if (samples < rows)
        context->host->say(TH_LEVEL_INFO, error->message);
    return TH_OK;
}

static th_status open_set(table_set *set, const th_dataset_context *context, th_dataset_info *info,
                          th_error *error)
{
    TH_TRY(table_search(context, table_is_named, &set->urls, error));
    int64_t count = set->urls.count;
    set->files = calloc(count, sizeof(table *));
    set->found = calloc(count, sizeof *set->found);
    if (!set->files || !set->found)
        return fail_memory(error);
    TH_TRY(choice_make(&set->chosen, context, set->urls.items[0], error));
    TH_TRY(classes_begin(&set->chosen, context, error));
    set->survey = context->survey;
    TH_TRY(context->survey->run(context->survey, count, survey_file, set, error));
    settle_types(&set->chosen, set->found, count);
    TH_TRY(make_shards(set, context, error));
    info->shard_count = (int64_t)(set->shards.bytes / sizeof(table_shard));
    info->channels = set->chosen.shape.rank == 3 && set->chosen.shape.dims[2] == 1;
    return classes_settle(&set->chosen, context, &set->urls, set->found, info, error);
}

static void destroy(void *dataset)
{
    table_set *set = dataset;
    for (int64_t file = 0; set->files && set->found && file < set->urls.count; file++) {
        table_close(set->files[file]);
        findings_free(&set->found[file]);
    }
    free(set->files);
    free(set->found);
    free(set->shards.data);
    strings_free(&set->urls);
    choice_free(&set->chosen);
    free(set);
}

static th_status create(const th_dataset_context *context, void **dataset, th_dataset_info *info,
                        th_error *error)
{
    table_set *set = calloc(1, sizeof *set);
    if (!set)
        return fail_memory(error);
    th_status status = open_set(set, context, info, error);
    if (status != TH_OK)
        destroy(set);
    else
        *dataset = set;
    return status;
}

static void describe_shard(void *dataset, int64_t index, th_shard *shard)
{
    const table_set *set = dataset;
    const table_shard *own = (const table_shard *)set->shards.data + index;
    shard->url = set->urls.items[own->file];
    shard->samples = own->counted->samples;
    shard->fingerprint = own->fingerprint;
    shard->version = own->version;
    /* Without this the host estimates a shard's size in the cache by its samples, as suits the
     * rest. */
    if (set->chosen.is_picture[0] && !set->chosen.has_paths)
        shard->bytes = own->counted->part.bytes;
}

typedef struct shard_reader {
    converter rows;
    th_emit emit;
    void *user;
} shard_reader;

static th_status emit_row(void *user, const table_row *row, th_error *error)
{
    static const uint32_t further[MOST_INPUTS - 1] = {1, 2, 3, 4, 5, 6, 7};
    shard_reader *reader = user;
    converter *made = &reader->rows;
    bool is_left_out;
    TH_TRY(converter_take(made, row, &is_left_out, error));
    if (is_left_out)
        return TH_OK;
    const th_field *fields[MOST_INPUTS + 1];
    for (uint32_t index = 0; index < made->input_count; index++)
        fields[index] = &made->inputs[index].field;
    fields[made->input_count] = &made->target.field;
    bool has_target = made->chosen->target_columns > 0;

    const char *end = row->url + location_path_bytes(row->url);
    const char *slash = memrchr(row->url, '/', end - row->url),
               *name = slash ? slash + 1 : row->url;
    char key[320];
    snprintf(key, sizeof key, "%.*s/%" PRId64, (int)smaller(end - name, 255), name, row->index);
    const th_record record = {.size = sizeof record,
                              .field_count = made->input_count + has_target,
                              .key = key,
                              .fields = fields,
                              .target = has_target ? made->input_count : TH_NO_TARGET,
                              .further_inputs = further,
                              .further_input_count = made->input_count - 1};
    return reader->emit(reader->user, &record, error);
}

static th_status read_shard(void *dataset, int64_t index, th_emit emit, void *user, th_error *error)
{
    table_set *set = dataset;
    const table_shard *shard = (const table_shard *)set->shards.data + index;
    table *file = set->files[shard->file];
    const table_facts *facts;
    TH_TRY(table_describe(file, &facts, error));
    shard_reader reader = {
        {&set->chosen, facts, .marks = &set->found[shard->file].marks}, emit, user};
    th_status status = table_read(file, &shard->counted->part, emit_row, &reader, error);
    converter_free(&reader.rows);
    return status;
}

static const th_dataset slots = {
    .size = sizeof slots,
    .flags = TH_DATASET_ENCODED | TH_DATASET_NAMES_CLASSES,
    .create = create,
    .destroy = destroy,
    .describe_shard = describe_shard,
    .read_shard = read_shard,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_DATASET, .name = "table", .options = options, .table = &slots,
                    .extension = tokenizer_extension,
                    .summary = "the rows of CSV, TSV, JSON Lines or Parquet files"))
