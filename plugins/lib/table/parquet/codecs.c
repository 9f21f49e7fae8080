#include "codecs.h"

#include <brotli/decode.h>
#include <lz4.h>
#include <snappy-c.h>
#include <zstd.h>

#include "dataset/gzip.h"

/* Each fills `into` exactly, or returns false. */

static bool unpack_snappy(cursor packed, uint8_t *into, size_t bytes)
{
    size_t got = bytes;
    return snappy_uncompress((const char *)packed.at, packed.left, (char *)into, &got) ==
               SNAPPY_OK &&
           got == bytes;
}

static bool unpack_gzip(cursor packed, uint8_t *into, size_t bytes)
{
    byte_stream *stream;
    th_error ignored;
    uint64_t got = 0, surplus = 0;
    bool done = stream_over("", packed.at, packed.left, &stream, &ignored) == TH_OK &&
                gzip_is_next(stream) && gzip_unpack(&stream, &ignored) == TH_OK &&
                stream_read(stream, into, bytes, &got, &ignored) == TH_OK &&
                stream_read(stream, NULL, 1, &surplus, &ignored) == TH_OK;
    stream_close(stream);
    return done && got == bytes && surplus == 0;
}

static bool unpack_brotli(cursor packed, uint8_t *into, size_t bytes)
{
    size_t got = bytes;
    return BrotliDecoderDecompress(packed.left, packed.at, &got, into) ==
               BROTLI_DECODER_RESULT_SUCCESS &&
           got == bytes;
}

static bool unpack_zstd(cursor packed, uint8_t *into, size_t bytes)
{
    return ZSTD_decompress(into, bytes, packed.at, packed.left) == bytes;
}

static bool unpack_lz4(cursor packed, uint8_t *into, size_t bytes)
{
    return LZ4_decompress_safe((const char *)packed.at, (char *)into, (int)packed.left,
                               (int)bytes) == (int)bytes;
}

static const struct {
    const char *name;
    bool (*unpack)(cursor packed, uint8_t *into, size_t bytes);
} codecs[] = {
    [1] = {"snappy", unpack_snappy}, [2] = {"gzip", unpack_gzip},  [3] = {"LZO", NULL},
    [4] = {"brotli", unpack_brotli}, [5] = {"Hadoop's LZ4", NULL}, [6] = {"zstd", unpack_zstd},
    [7] = {"LZ4", unpack_lz4},
};

th_status codec_unpack(int64_t codec, cursor *data, uint64_t bytes, byte_buffer *memory,
                       th_error *error)
{
    if (codec == CODEC_NONE || (bytes == 0 && data->left == 0))
        return TH_OK;
    bool is_known = codec < (int64_t)TH_COUNT(codecs);
    if (!is_known || !codecs[codec].unpack)
        return th_fail(error, TH_UNSUPPORTED,
                       "is compressed with %s, which cannot be read; write it with snappy or zstd",
                       is_known ? codecs[codec].name : "an unknown codec");
    TH_TRY(bytes_resize(memory, bytes, error));
    if (!codecs[codec].unpack(*data, memory->data, bytes))
        return th_fail(error, TH_DAMAGED, "has damaged %s data; fetch or write the file again",
                       codecs[codec].name);
    *data = (cursor){memory->data, bytes, false};
    return TH_OK;
}
