/* TFRecord files of tf.train.Example. A record is its length, the length's checksum, its data and
 * the data's checksum. */
#include "dataset/gzip.h"
#include "dataset/shard_set.h"
#include "example.h"
#include "tfds.h"

enum {
    LENGTH_BYTES = 8,
    CHECKSUM_BYTES = 4,
    HEADER_BYTES = LENGTH_BYTES + CHECKSUM_BYTES,
};

#define USUAL_INPUT "image;image/encoded;image_raw"
#define USUAL_TARGET "label;image/class/label"
#define USUAL_MASK "mask;segmentation_mask;image/segmentation/class/encoded"

static const th_option *const options[] = {
    SHARD_SET_OPTIONS(USUAL_INPUT, USUAL_TARGET),
    NULL,
};

/* train.tfrecords, train-00003-of-01024 */
static bool is_shard(const char *name)
{
    return (strcasestr(name, ".tfrec") || strstr(name, "-of-")) &&
           !string_ends_with(name, ".idx;.index;.tfindex");
}

/* The masked checksum follows the data. */
static bool is_intact(const th_host *host, const uint8_t *data, uint64_t bytes)
{
    uint32_t crc = host->crc32c(0, data, bytes);
    return (crc >> 15 | crc << 17) + UINT32_C(0xA282EAD8) ==
           little_endian(data + bytes, CHECKSUM_BYTES);
}

static th_status fail_checksum(const byte_stream *stream, uint64_t start, th_error *error)
{
    return th_fail(error, TH_DAMAGED,
                   "%s: the record at byte %s is damaged: its checksum is wrong; upload it again",
                   stream->url, grouped(start).text);
}

static th_status read_part(byte_stream *stream, uint64_t start, void *into, uint64_t bytes,
                           th_error *error)
{
    uint64_t got;
    TH_TRY(stream_read(stream, into, bytes, &got, error));
    if (got == bytes)
        return TH_OK;
    return th_fail(error, TH_DAMAGED,
                   "%s: ends at byte %s, inside the record from byte %s; the shard is truncated, "
                   "upload it again",
                   stream->url, grouped(stream->offset).text, grouped(start).text);
}

static th_status read_record(const shard_set *set, byte_stream *stream, byte_buffer *data,
                             sample *record, th_error *error)
{
    uint64_t start = stream->offset;
    uint8_t header[HEADER_BYTES];
    TH_TRY(read_part(stream, start, header, sizeof header, error));
    if (!is_intact(set->host, header, LENGTH_BYTES))
        return start > 0
                   ? fail_checksum(stream, start, error)
                   : th_fail(error, TH_DAMAGED,
                             "%s: is not a TFRecord file: the checksum at byte 8 is wrong%s",
                             stream->url, header[0] == '<' ? "; it looks like a web page" : "");
    uint64_t bytes = little_endian(header, LENGTH_BYTES), limit = set->rules.most_bytes;
    if (bytes > limit)
        return sample_place_error(record, NULL, sample_fail_size(bytes, limit, error), error);
    TH_TRY(bytes_resize(data, bytes + CHECKSUM_BYTES, error));
    TH_TRY(read_part(stream, start, data->data, data->bytes, error));
    if (!is_intact(set->host, data->data, bytes))
        return fail_checksum(stream, start, error);
    TH_TRY(example_read(data->data, bytes, record, error));
    return sample_emit(record, NULL, NULL, error);
}

static th_status read_records(const shard_set *set, byte_stream *stream, byte_buffer *data,
                              sample *record, th_error *error)
{
    for (int64_t row = 0;; row++) {
        TH_TRY(stream_fill(stream, error));
        if (stream->waiting == 0)
            return TH_OK;
        TH_TRY(sample_begin_row(record, row, error));
        TH_TRY(read_record(set, stream, data, record, error));
    }
}

static th_status read_file(shard_set *set, byte_stream **stream, sample *record, th_error *error)
{
    /* A first record of 35,615 bytes starts as gzip does, and one of 376 as zlib does. */
    if ((*stream)->waiting < HEADER_BYTES || !is_intact(set->host, (*stream)->next, LENGTH_BYTES))
        TH_TRY(gzip_is_next(*stream) ? gzip_unpack(stream, error) : zlib_unpack(stream, error));
    byte_buffer data = {0};
    th_status status = read_records(set, *stream, &data, record, error);
    free(data.data);
    return status;
}

static th_status create(const th_dataset_context *context, void **dataset, th_dataset_info *info,
                        th_error *error)
{
    static const shard_format format = {
        {USUAL_INPUT, USUAL_TARGET, USUAL_MASK}, is_shard, read_file, tfds_complete};
    return shard_set_create(&format, context, dataset, info, error);
}

static const th_dataset table = {
    .size = sizeof table,
    .flags = TH_DATASET_ENCODED | TH_DATASET_JOINS,
    .create = create,
    .destroy = shard_set_destroy,
    .describe_shard = shard_set_describe,
    .read_shard = shard_set_read,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_DATASET, .name = "tfrecord", .options = options,
                    .table = &table,
                    .summary = "TFRecord files of tf.train.Example, plain, gzip or zlib"))
