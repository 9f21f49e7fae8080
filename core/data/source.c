#include "data/source.h"

#include "base/nonce.h"
#include "base/thread.h"
#include "config/url.h"
#include "data/pipeline.h"
#include "plugin/services.h"
#include "storage/reader.h"

#include <inttypes.h>

#define MAX_SHARD_SAMPLES INT32_MAX
#define MAX_FIELDS 1024
#define LOOKING_THREADS 16
#define READS 2 /* the damage may have happened on the way */

#define TRANSFER_BYTES (2 * MIB) /* a reading's buffers beside the object, and its connection's */
#define READING_BYTES (READING_THREADS * (READER_WINDOW_BYTES + TRANSFER_BYTES))

typedef struct looking {
    source *data;
    progress_note wait;
} looking;

static th_status look_at_shard(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    looking *job = user;
    source *data = job->data;
    shard *one = &data->shards[index];
    if (!one->fingerprint) {
        th_object object = {.size = sizeof object};
        TH_TRY(data->stores.table.stat(&data->stores.table, one->url, &object, error));
        one->bytes = object.bytes;
        one->fingerprint = text_format("%" PRIu64 " bytes", object.bytes);
        free(one->version);
        one->version = text_copy(object.version);
    }
    if (!*one->version) { /* nothing shows that it is what an earlier start read */
        free(one->version);
        one->version = text_copy(nonce_new().text);
    }
    progress_step(&job->wait);
    return TH_OK;
}

static bool in_same_folder(const char *url, const char *other)
{
    char *folder = url_parent(url), *others = url_parent(other);
    bool same = text_equal(folder, others);
    free(folder);
    free(others);
    return same;
}

static th_status look_at_shards(source *data, th_error *error)
{
    const shard *shards = data->shards;
    int64_t count = data->info.shard_count;
    looking job = {data, {.unit = "shards", .left = count}};
    progress_begin(&job.wait, "looking at the shards of [%s]", data->config->section);
    for (int64_t first = 0, last = 0; last < count; last++)
        if (last + 1 == count || !in_same_folder(shards[last].url, shards[last + 1].url)) {
            if (!shards[last].fingerprint)
                replay_foresee(&data->stores, shards[last].url, last + 1 - first);
            first = last + 1;
        }
    th_status status = thread_run_tasks(MAX(LOOKING_THREADS, data->stores.stores.at_once), count,
                                        look_at_shard, &job, error);
    progress_end(&job.wait);
    return status;
}

/* What one thread may hold while it reads a shard. */
static uint64_t reader_bytes(const source *data)
{
    uint64_t largest = 0;
    for (const shard *one = data->shards; one < data->shards + data->info.shard_count; one++)
        largest = MAX(largest, one->bytes ? one->bytes : READER_WINDOW_BYTES);
    return MIN(largest, READER_WINDOW_BYTES) + TRANSFER_BYTES;
}

/* As many as the store likes, within the memory that the fewest take for large shards. */
static int count_readers(const source *data)
{
    int fitting = (int)(READING_BYTES / reader_bytes(data));
    int wanted = MAX(MIN(fitting, data->stores.stores.at_once), READING_THREADS);
    return (int)MIN(wanted, data->info.shard_count);
}

uint64_t source_reading_bytes(const source *data)
{
    uint64_t at_once = (uint64_t)data->stores.stores.at_once;
    uint64_t ahead = at_once ? READERS_AHEAD_BYTES + at_once * TRANSFER_BYTES : 0;
    return (uint64_t)data->readers * reader_bytes(data) + ahead;
}

/* Narrows what is known of each shard to the split's part. */
static void keep_rows(source *data)
{
    data->info.class_counts = NULL;
    for (shard *one = data->shards; one < data->shards + data->info.shard_count; one++) {
        one->place = one > data->shards && text_equal(one->url, one[-1].url)
                         ? holdout_next_place(one[-1].place, one[-1].rows)
                         : holdout_first_place(one->url);
        if (one->rows >= 0)
            one->samples = holdout_count(&data->part, one->place, one->rows);
        char *whole = one->fingerprint;
        one->fingerprint = holdout_fingerprint(&data->part, one->place, whole);
        free(whole);
    }
}

static th_status describe_shards(source *data, th_error *error)
{
    const component *dataset = &data->config->dataset;
    int64_t stated = options_integer(dataset->options, "shard_samples");
    data->shards = memory_new((size_t)data->info.shard_count * sizeof *data->shards);
    for (int64_t index = 0; index < data->info.shard_count; index++) {
        th_shard given = {.size = sizeof given, .url = "", .samples = -1};
        dataset->plugin->dataset.describe_shard(data->dataset, index, &given);
        if (given.samples > MAX_SHARD_SAMPLES)
            return th_fail(error, TH_DAMAGED, "%s: claims more than %s samples", given.url,
                           text_number(MAX_SHARD_SAMPLES).text);
        const int64_t rows = given.samples >= 0 ? given.samples : stated ? stated : -1;
        data->shards[index] =
            (shard){.url = given.url,
                    .samples = rows,
                    .rows = rows,
                    .bytes = given.bytes,
                    .fingerprint = given.fingerprint ? text_copy(given.fingerprint) : NULL,
                    .version = text_copy(given.version ? given.version : "as fingerprinted"),
                    .checksum = NO_CHECKSUM};
    }
    TH_TRY(look_at_shards(data, error));
    if (holdout_goes_by_row(&data->part))
        keep_rows(data);
    data->readers = count_readers(data);
    return TH_OK;
}

th_status source_open(source *data, const run_config *run, const split_config *config,
                      storage *stores, const th_dataset_info *classes, th_error *error)
{
    *data = (source){0};
    replay_open(&data->stores, stores);
    return source_open_through(data, run, config, classes, NULL, error);
}

static void say_nothing(uint32_t level, const char *text)
{
    (void)level;
    (void)text;
}

th_status source_open_through(source *data, const run_config *run, const split_config *config,
                              const th_dataset_info *classes, const json_t *notes, th_error *error)
{
    data->part = holdout_new(config->holdout, config->holdout && config == &run->eval);
    const split_config *whole = data->part.is_held ? &run->train : config;
    const component *dataset = &whole->dataset;
    data->host = host_services;
    if (data->part.is_held) /* it would repeat what [train]'s data set says */
        data->host.say = say_nothing;
    survey_open(&data->notes, config->section, MAX(run->threads, READING_THREADS), notes);
    data->config = config;
    data->info.size = sizeof data->info;
    const th_dataset_context context = {
        .size = sizeof context,
        .evaluating = whole == &run->eval,
        .host = &data->host,
        .options = &dataset->options->reader,
        .io = &data->stores.table,
        .source = options_text(dataset->options, "source"),
        .memory_limit = (uint64_t)options_integer(run->cache, "limit"),
        .class_names = classes ? classes->class_names : NULL,
        .classes = classes && classes->class_names ? classes->classes : 0,
        .shuffled = (uint32_t)options_integer(dataset->options, "shuffle"),
        .has_begun = run->has_begun,
        .inherits_source = whole->inherits_source,
        .target_kind = config->target_kind,
        .survey = &data->notes.table,
        .holdout = config->holdout ? &data->part.table : NULL};
    progress_note wait = {0};
    progress_begin(&wait, "opening the data of [%s]", config->section);
    th_status status = TH_DAMAGED;
    for (int read = 0; read < READS && status == TH_DAMAGED; read++)
        status = dataset->plugin->dataset.create(&context, &data->dataset, &data->info, error);
    progress_end(&wait);
    TH_TRY(status);
    data->created = true;
    if (data->info.shard_count < 0 || data->info.shard_count > MAX_SHARDS)
        return th_fail(error, TH_INVALID, "%s: has more than %s shards", context.source,
                       text_number(MAX_SHARDS).text);
    return describe_shards(data, error);
}

void source_close(source *data)
{
    for (int64_t i = 0; data->shards && i < data->info.shard_count; i++) {
        free(data->shards[i].fingerprint);
        free(data->shards[i].version);
        json_decref(data->shards[i].description);
    }
    free(data->shards);
    if (data->created)
        data->config->dataset.plugin->dataset.destroy(data->dataset);
    survey_close(&data->notes);
    replay_close(&data->stores);
    *data = (source){0};
}

th_status source_note_checksum(shard *one, uint32_t checksum, th_error *error)
{
    if (one->checksum != NO_CHECKSUM && one->checksum != checksum)
        return th_fail(error, TH_INVALID,
                       "%s: the shard differs from the one that this run has read before; put that "
                       "back, choose another [run] name, or " REPAIR_ADVICE,
                       one->url);
    one->checksum = checksum;
    one->unverified = false;
    return TH_OK;
}

th_status source_blame(const source *data, int64_t index, const char *key, th_status status,
                       th_error *error)
{
    return th_fail(error, status, "%s: sample \"%s\": %s", data->shards[index].url,
                   text_excerpt(key).text, error->message);
}

typedef struct reading {
    const source *data;
    int64_t shard;
    source_take take;
    void *user;
    bool refused; /* by `take`, so the shard is not to blame */
    int64_t rows;
    int64_t count; /* of those, the split's */
    LIST(th_field) fields;
} reading;

static th_status copy_fields(reading *reader, const th_record *given, th_error *error)
{
    if (given->field_count > MAX_FIELDS || reader->rows > MAX_SHARD_SAMPLES)
        return th_fail(error, TH_DAMAGED, "it has too many fields, or its shard too many samples");
    reader->fields.count = 0;
    for (uint32_t i = 0; i < given->field_count; i++) {
        th_field *field = list_add(&reader->fields);
        module_copy_struct(field, sizeof *field, given->fields[i]);
        TH_TRY(pipeline_check_array(&field->array, error));
    }
    return TH_OK;
}

static th_status choose_inputs(const th_record *given, source_record *record, th_error *error)
{
    if (given->further_input_count >= MAX_INPUTS)
        return th_fail(error, TH_INVALID, "it has more than %d inputs", MAX_INPUTS);
    for (uint32_t i = 0; i <= given->further_input_count; i++) {
        uint32_t index = i ? given->further_inputs[i - 1] : given->input;
        if (index >= given->field_count)
            return th_fail(error, TH_FAILED, "the data set's plugin gives no input");
        record->inputs[record->input_count++] = &record->fields[index];
    }
    return TH_OK;
}

static th_status choose_target(const th_record *given, source_record *record, th_error *error)
{
    uint32_t kind = record->target_kind;
    if (given->target == TH_NO_TARGET && kind == TH_TARGET_ANY)
        return TH_OK;
    if (given->target >= given->field_count)
        return th_fail(error, TH_FAILED, "the data set's plugin gives no target");
    record->target = &record->fields[given->target];
    const th_array *target = &record->target->array;
    bool are_probabilities = target->shape.type == TH_FLOAT32 && target->shape.rank == 1;
    if (kind == TH_TARGET_CLASSES && target->shape.type != TH_INT64 && !are_probabilities)
        return th_fail(error, TH_DAMAGED, "its target is not a whole number");
    if (array_is_file(target) && kind != TH_TARGET_MASK && kind != TH_TARGET_ANY)
        return th_fail(error, TH_DAMAGED, "its target is a file, but the task takes numbers");
    return TH_OK;
}

static th_status pass_record(void *user, const th_record *theirs, th_error *error)
{
    reading *reader = user;
    if (!holdout_keeps(&reader->data->part, reader->data->shards[reader->shard].place,
                       reader->rows++))
        return TH_OK;
    th_record given;
    module_copy_struct(&given, sizeof given, theirs);
    const char *key = given.key ? given.key : "";
    th_status status = copy_fields(reader, &given, error);
    source_record record = {.index = reader->count++,
                            .key = key,
                            .field_count = given.field_count,
                            .fields = reader->fields.items,
                            .target_kind = reader->data->config->target_kind};
    if (status == TH_OK)
        status = choose_inputs(&given, &record, error);
    if (status == TH_OK)
        status = choose_target(&given, &record, error);
    if (status != TH_OK)
        return source_blame(reader->data, reader->shard, key, status, error);
    status = reader->take(reader->user, &record, error);
    reader->refused = status != TH_OK;
    return status;
}

static th_status check_count(source *data, shard *one, const reading *reader, th_error *error)
{
    if (one->samples < 0)
        one->samples = reader->count;
    const int64_t count = one->rows < 0 ? reader->count : reader->rows;
    const int64_t expected = one->rows < 0 ? one->samples : one->rows;
    if (expected == count)
        return TH_OK;
    bool stated = expected == options_integer(data->config->dataset.options, "shard_samples");
    return th_fail(error, TH_DAMAGED,
                   "%s: holds %" PRId64 " samples, but should have %" PRId64 "; %s", one->url,
                   count, expected,
                   stated ? "where shards differ in size, run `trainhost index` or leave out "
                            "shard_samples, and " REPAIR_ADVICE
                          : "it has changed since it was counted; put it back, or write its index "
                            "again if it has one, and " REPAIR_ADVICE);
}

th_status source_read(source *data, int64_t index, source_take take, void *user, th_error *error)
{
    const th_dataset *table = &data->config->dataset.plugin->dataset;
    reading reader = {.data = data, .shard = index, .take = take, .user = user};
    th_status status = TH_DAMAGED;
    for (int read = 0; read < READS && status == TH_DAMAGED && !reader.refused; read++) {
        reader.rows = reader.count = 0;
        status = table->read_shard(data->dataset, index, pass_record, &reader, error);
    }
    free(reader.fields.items);
    if (status == TH_OK)
        status = check_count(data, &data->shards[index], &reader, error);
    data->shards[index].damaged = status == TH_DAMAGED && !reader.refused;
    return status;
}
