#include "harness.h"

#define DIVIDER "\n--\n"

enum {
    MEMORY_LIMIT = 1 << 20,
    MOST_SHARDS_READ = 4,
};

const char *fuzz_target;
const char *const *fuzz_options;

struct th_reader {
    const uint8_t *data;
    uint64_t bytes;
};

typedef struct memory_io {
    th_io table;
    th_reader side; /* its data is NULL where the input has no divider */
    th_reader main;
} memory_io;

static th_status find_object(const th_io *io, const char *url, th_reader *found, th_error *error)
{
    const memory_io *objects = (const memory_io *)io;
    *found = strstr(url, ".json") || strstr(url, "labels") ? objects->side : objects->main;
    return found->data ? TH_OK : th_fail(error, TH_NOT_FOUND, "%s: not found", url);
}

static th_status stat_object(const th_io *io, const char *url, th_object *object, th_error *error)
{
    th_reader found;
    TH_TRY(find_object(io, url, &found, error));
    object->bytes = found.bytes;
    return TH_OK;
}

static th_status list_folder(const th_io *io, const char *url, uint32_t recursive, th_visit visit,
                             void *user, th_error *error)
{
    (void)io;
    (void)url;
    return visit(user, recursive ? "a/b.tar" : "b.tar", &(th_object){.size = sizeof(th_object)},
                 error);
}

static th_status open_object(const th_io *io, const char *url, th_reader **reader, th_error *error)
{
    th_reader found;
    TH_TRY(find_object(io, url, &found, error));
    *reader = malloc(sizeof found);
    REQUIRE(*reader);
    **reader = found;
    return TH_OK;
}

static th_status read_object(th_reader *reader, void *buffer, uint64_t bytes, uint64_t *got,
                             th_error *error)
{
    (void)error;
    *got = bytes < reader->bytes ? bytes : reader->bytes;
    memcpy(buffer, reader->data, *got);
    *reader = (th_reader){reader->data + *got, reader->bytes - *got};
    return TH_OK;
}

static void close_object(th_reader *reader)
{
    free(reader);
}

static th_status read_range(const th_io *io, const char *url, const th_object *object,
                            uint64_t offset, uint64_t bytes, void *buffer, th_error *error)
{
    th_reader found;
    TH_TRY(find_object(io, url, &found, error));
    if (offset > object->bytes || bytes > object->bytes - offset)
        return th_fail(error, TH_DAMAGED, "%s: is truncated", url);
    if (bytes > 0)
        memcpy(buffer, found.data + offset, bytes);
    return TH_OK;
}

static const char *option_text(const th_options *options, const char *name, uint32_t item)
{
    (void)options;
    (void)item;
    if (fuzz_target && strcmp(name, "target") == 0)
        return fuzz_target;
    for (const char *const *each = fuzz_options; each && *each; each += 2)
        if (strcmp(name, each[0]) == 0)
            return each[1];
    const th_option *const *declared = trainhost_plugins()[0]->options;
    while (*declared && strcmp((*declared)->name, name) != 0)
        declared++;
    REQUIRE(*declared);
    return (*declared)->fallback;
}

static uint32_t option_count(const th_options *options, const char *name)
{
    return option_text(options, name, 0) != NULL;
}

static int64_t option_integer(const th_options *options, const char *name, uint32_t item)
{
    const char *text = option_text(options, name, item);
    return !text ? 0 : strcmp(text, "true") == 0 ? 1 : strtoll(text, NULL, 10);
}

static void say_nothing(uint32_t level, const char *text)
{
    (void)level;
    (void)text;
}

static uint32_t no_checksum(uint32_t crc, const void *data, uint64_t bytes)
{
    (void)data;
    (void)bytes;
    return crc;
}

static uint32_t target_kind;

/* Copies each field as the host would, so that the sanitizer sees a shape that claims too much. */
static th_status check_record(void *user, const th_record *record, th_error *error)
{
    (void)error;
    ++*(int64_t *)user;
    REQUIRE(record->key && record->input < record->field_count);
    REQUIRE(record->target < record->field_count ||
            (record->target == TH_NO_TARGET && target_kind == TH_TARGET_ANY));
    if (target_kind == TH_TARGET_CLASSES) {
        const th_shape *target = &record->fields[record->target]->array.shape;
        REQUIRE(target->type == TH_INT64 || (target->type == TH_FLOAT32 && target->rank == 1));
    }
    for (uint32_t index = 0; index < record->field_count; index++) {
        const th_array *array = &record->fields[index]->array;
        int64_t bytes = th_shape_bytes(&array->shape);
        REQUIRE(bytes >= 0 && array->data);
        void *volatile copy = malloc(bytes + 1);
        REQUIRE(copy);
        memcpy(copy, array->data, bytes);
        free(copy);
    }
    return TH_OK;
}

static const char *recall_nothing(const th_survey *table, const char *url, const th_object *object,
                                  const char *topic)
{
    (void)table, (void)url, (void)object, (void)topic;
    return NULL;
}

static void keep_nothing(const th_survey *table, const char *url, const th_object *object,
                         const char *topic, const char *note)
{
    (void)table, (void)url, (void)object, (void)topic, (void)note;
}

static th_status run_in_turn(const th_survey *table, int64_t count, th_survey_task task, void *user,
                             th_error *error)
{
    (void)table;
    for (int64_t index = 0; index < count; index++)
        TH_TRY(task(user, index, error));
    return TH_OK;
}

static const th_survey survey = {sizeof survey, 0, recall_nothing, keep_nothing, run_in_turn};

static void read_shards(const th_dataset_context *context)
{
    const th_dataset *table = trainhost_plugins()[0]->table;
    th_dataset_info info = {.size = sizeof info};
    th_error error = {""};
    void *dataset;
    if (table->create(context, &dataset, &info, &error) != TH_OK) {
        REQUIRE(*error.message);
        return;
    }
    for (int64_t index = 0; index < info.shard_count && index < MOST_SHARDS_READ; index++) {
        th_shard shard = {.size = sizeof shard};
        table->describe_shard(dataset, index, &shard);
        int64_t count = 0;
        *error.message = 0;
        if (table->read_shard(dataset, index, check_record, &count, &error) != TH_OK)
            REQUIRE(*error.message);
        else
            REQUIRE(!shard.fingerprint || shard.samples == count);
    }
    table->destroy(dataset);
}

const th_io *fuzz_objects(const uint8_t *data, size_t bytes)
{
    static memory_io io;
    io = (memory_io){{sizeof(th_io), 0, stat_object, list_folder, open_object, read_object,
                      close_object, read_range},
                     .main = {data, bytes}};
    const uint8_t *divider = memmem(data, bytes, DIVIDER, strlen(DIVIDER));
    if (divider) {
        io.side = (th_reader){data, divider - data};
        io.main = (th_reader){divider + strlen(DIVIDER), bytes - io.side.bytes - strlen(DIVIDER)};
    }
    return &io.table;
}

void fuzz_dataset(const char *source, const uint8_t *data, size_t bytes)
{
    const th_io *io = fuzz_objects(data, bytes);
    const th_host host = {.size = sizeof host, .say = say_nothing, .crc32c = no_checksum};
    const th_options options = {.size = sizeof options,
                                .count = option_count,
                                .integer = option_integer,
                                .text = option_text};
    for (target_kind = TH_TARGET_CLASSES; target_kind <= TH_TARGET_ANY; target_kind++)
        read_shards(&(th_dataset_context){.size = sizeof(th_dataset_context),
                                          .target_kind = target_kind,
                                          .host = &host,
                                          .options = &options,
                                          .io = io,
                                          .source = source,
                                          .survey = &survey,
                                          .memory_limit = MEMORY_LIMIT});
}
