/* TensorBoard's event files: protocol buffers `Event`, each in a TFRecord frame. */
#include <internal/clock.h>
#include <stdlib.h>
#include <string.h>

#include <trainhost/plugin.h>

enum wire_type {
    VARINT = 0,
    FIXED64 = 1,
    DELIMITED = 2,
    FIXED32 = 5,
};

/* A field's key is its number and its wire type. */
enum field_key {
    EVENT_WALL_TIME = 1 << 3 | FIXED64,
    EVENT_STEP = 2 << 3 | VARINT,
    EVENT_FILE_VERSION = 3 << 3 | DELIMITED,
    EVENT_SUMMARY = 5 << 3 | DELIMITED,
    EVENT_SESSION_LOG = 7 << 3 | DELIMITED,
    SUMMARY_VALUE = 1 << 3 | DELIMITED,
    VALUE_TAG = 1 << 3 | DELIMITED,
    VALUE_SIMPLE = 2 << 3 | FIXED32,
    SESSION_STATUS = 1 << 3 | VARINT,
};

enum {
    SESSION_START = 1,
    LONGEST_TAG = 400,
    ENCODING_BYTES = LONGEST_TAG + 100, /* an event holds one tag at most */
};

typedef struct encoding {
    size_t length;
    uint8_t bytes[ENCODING_BYTES];
} encoding;

typedef struct event_log {
    const th_host *host;
    const th_log_files *files;
    th_log_file *file;
} event_log;

static void put_bytes(encoding *out, const void *data, size_t length)
{
    memcpy(out->bytes + out->length, data, length);
    out->length += length;
}

static void put_little_endian(encoding *out, uint64_t value, size_t length)
{
    for (size_t index = 0; index < length; index++)
        out->bytes[out->length++] = (uint8_t)(value >> 8 * index);
}

static void put_varint(encoding *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        out->bytes[out->length++] = (uint8_t)(value | 0x80);
    out->bytes[out->length++] = (uint8_t)value;
}

static void put_integer(encoding *out, enum field_key key, uint64_t value)
{
    put_varint(out, key);
    put_varint(out, value);
}

static void put_double(encoding *out, enum field_key key, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_varint(out, key);
    put_little_endian(out, bits, sizeof bits);
}

static void put_float(encoding *out, enum field_key key, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_varint(out, key);
    put_little_endian(out, bits, sizeof bits);
}

static void put_delimited(encoding *out, enum field_key key, const void *data, size_t length)
{
    put_integer(out, key, length);
    put_bytes(out, data, length);
}

/* The masked checksum of what `out` holds from `start` on. */
static void put_checksum(encoding *out, const th_host *host, size_t start)
{
    uint32_t crc = host->crc32c(0, out->bytes + start, out->length - start);
    put_little_endian(out, (uint32_t)((crc >> 15 | crc << 17) + 0xA282EAD8U), sizeof crc);
}

/* A framed event whose content is the field `key`. */
static encoding record_encode(const th_host *host, int64_t step, enum field_key key,
                              const void *content, size_t length)
{
    encoding event = {0}, record = {0};
    put_double(&event, EVENT_WALL_TIME, clock_since_1970());
    put_integer(&event, EVENT_STEP, step);
    put_delimited(&event, key, content, length);

    put_little_endian(&record, event.length, sizeof(uint64_t));
    put_checksum(&record, host, 0);
    size_t start = record.length;
    put_bytes(&record, event.bytes, event.length);
    put_checksum(&record, host, start);
    return record;
}

static void append_event(const event_log *self, int64_t step, enum field_key key,
                         const encoding *content)
{
    encoding record = record_encode(self->host, step, key, content->bytes, content->length);
    self->files->append(self->file, record.bytes, record.length);
}

static th_status create(const th_logger_context *context, void **logger, th_error *error)
{
    const char *version = "brain.Event:2";
    encoding header = record_encode(context->host, 0, EVENT_FILE_VERSION, version, strlen(version));
    const th_log_files *files = context->files;
    th_log_file *file =
        files->open(files, "tensorboard/events.out.tfevents.", "", header.bytes, header.length);
    event_log *self = malloc(sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *self = (event_log){.host = context->host, .files = files, .file = file};

    /* Makes readers drop what earlier starts logged from this step on. They ignore the first START
     * that they see, so the first start writes one too. */
    encoding session = {0};
    put_integer(&session, SESSION_STATUS, SESSION_START);
    append_event(self, context->first_step + 1, EVENT_SESSION_LOG, &session);
    *logger = self;
    return TH_OK;
}

static th_status keep_metrics(void *logger, const th_metrics *metrics, th_error *error)
{
    for (uint32_t index = 0; index < metrics->count; index++) {
        const char *tag = metrics->names[index];
        if (strlen(tag) > LONGEST_TAG)
            return th_fail(error, TH_INVALID, "a metric's name is over %d bytes long", LONGEST_TAG);
        encoding value = {0}, summary = {0};
        put_delimited(&value, VALUE_TAG, tag, strlen(tag));
        put_float(&value, VALUE_SIMPLE, (float)metrics->values[index]);
        put_delimited(&summary, SUMMARY_VALUE, value.bytes, value.length);
        append_event(logger, metrics->step, EVENT_SUMMARY, &summary);
    }
    return TH_OK;
}

static const th_logger table = {
    .size = sizeof table, .create = create, .destroy = free, .metrics = keep_metrics};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_LOGGER, .name = "tensorboard", .table = &table,
                    .summary = "TensorBoard's event files, under tensorboard/"))
