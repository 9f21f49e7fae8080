#include "shard.h"

#include <inttypes.h>

#include "archive/unpack.h"
#include "digests.h"

enum {
    OFFSET_BYTES = 4
};

typedef struct shard_reader {
    const mds_shard *shard;
    sample *record;
    json_t *expected;
    digests *hashes;
    byte_stream *stream;
    byte_buffer offsets;
    byte_buffer data;
} shard_reader;

/* With a NULL `into` it skips. */
static th_status read_exactly(byte_stream *stream, void *into, uint64_t bytes, th_error *error)
{
    uint64_t got;
    TH_TRY(stream_read(stream, into, bytes, &got, error));
    if (got == bytes)
        return TH_OK;
    return th_fail(error, TH_DAMAGED,
                   "%s: ends at byte %s; the shard is truncated, upload it again", stream->url,
                   grouped(stream->offset).text);
}

static th_status read_offsets(shard_reader *reader, th_error *error)
{
    const mds_shard *shard = reader->shard;
    uint8_t head[OFFSET_BYTES];
    TH_TRY(read_exactly(reader->stream, head, sizeof head, error));
    uint64_t count = little_endian(head, sizeof head), bytes = (count + 1) * OFFSET_BYTES;
    if (count != (uint64_t)shard->samples)
        return th_fail(error, TH_DAMAGED, "%s: declares %s samples, but the index %s%s", shard->url,
                       grouped(count).text, grouped(shard->samples).text,
                       head[0] == '<' ? "; it looks like a web page" : "");
    if (bytes > reader->record->rules->most_bytes) {
        th_status status = sample_fail_size(bytes, reader->record->rules->most_bytes, error);
        return th_fail(error, status, "%s: its table of offsets %s", shard->url, error->message);
    }
    TH_TRY(bytes_resize(&reader->offsets, bytes, error));
    return read_exactly(reader->stream, reader->offsets.data, bytes, error);
}

static uint64_t offset_of(const shard_reader *reader, int64_t row)
{
    return little_endian(reader->offsets.data + row * OFFSET_BYTES, OFFSET_BYTES);
}

static th_status read_sample(shard_reader *reader, int64_t row, th_error *error)
{
    byte_stream *stream = reader->stream;
    sample *record = reader->record;
    uint64_t start = offset_of(reader, row), end = offset_of(reader, row + 1);
    if (start < stream->offset || end < start || end > (uint64_t)reader->shard->unpacked_bytes)
        return th_fail(error, TH_DAMAGED, "%s: the offset at byte %s is damaged; upload it again",
                       stream->url, grouped((row + 1) * OFFSET_BYTES).text);
    char key[24];
    int digits = snprintf(key, sizeof key, "%" PRId64, reader->shard->first + row);
    TH_TRY(sample_begin(record, key, digits, error));
    uint64_t bytes = end - start, limit = record->rules->most_bytes;
    if (bytes > limit)
        return sample_place_error(record, NULL, sample_fail_size(bytes, limit, error), error);
    TH_TRY(read_exactly(stream, NULL, start - stream->offset, error));
    TH_TRY(bytes_resize(&reader->data, bytes, error));
    TH_TRY(read_exactly(stream, reader->data.data, bytes, error));
    return columns_emit(&reader->shard->schema, &reader->data, record, error);
}

static th_status read_and_verify(shard_reader *reader, const th_io *io, th_error *error)
{
    const mds_shard *shard = reader->shard;
    if (shard->hashes && !(reader->expected = json_loads(shard->hashes, 0, NULL)))
        return fail_memory(error);
    th_status status = digests_new(reader->expected, &reader->hashes, error);
    if (status != TH_OK)
        return th_fail(error, status, "%s: %s", shard->url, error->message);
    TH_TRY(stream_open(io, shard->url, digests_add, reader->hashes, &reader->stream, error));
    const byte_stream *stored = reader->stream;
    if (shard->is_compressed)
        TH_TRY(unpack_by_content(&reader->stream, error));
    TH_TRY(read_offsets(reader, error));
    for (int64_t row = 0; row < shard->samples; row++)
        TH_TRY(read_sample(reader, row, error));
    TH_TRY(stream_finish(reader->stream, error));

    if (stored->offset != (uint64_t)shard->stored_bytes)
        return th_fail(error, TH_DAMAGED,
                       "%s: has %s bytes, but the index says %s; upload it again", shard->url,
                       grouped(stored->offset).text, grouped(shard->stored_bytes).text);
    const char *wrong = digests_find_wrong(reader->hashes);
    if (wrong)
        return th_fail(error, TH_DAMAGED,
                       "%s: is damaged: its %s hash is not the index's; upload it again",
                       shard->url, wrong);
    return TH_OK;
}

th_status mds_shard_read(const mds_shard *shard, const th_io *io, sample *record, th_error *error)
{
    shard_reader reader = {.shard = shard, .record = record};
    th_status status = read_and_verify(&reader, io, error);
    stream_close(reader.stream);
    digests_free(reader.hashes);
    json_decref(reader.expected);
    free(reader.offsets.data);
    free(reader.data.data);
    return status;
}
