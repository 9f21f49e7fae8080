#ifndef DATASETS_GZIP_H
#define DATASETS_GZIP_H

#include "stream.h"

static inline bool gzip_is_next(const byte_stream *stream)
{
    return stream_starts_with(stream, "\x1F\x8B");
}

/* For a stream that is all waiting: the unpacked size that its gzip trailer states, or 0. */
static inline uint64_t gzip_stated_bytes(const byte_stream *stream)
{
    return gzip_is_next(stream) && stream->waiting >= 4
               ? little_endian(stream->next + stream->waiting - 4, 4)
               : 0;
}

/* Where gzip data is next, makes `*stream` give it unpacked, with its first piece waiting. */
th_status gzip_unpack(byte_stream **stream, th_error *error);

/* The same for zlib's form, whose header is so short that other data often starts like it. */
th_status zlib_unpack(byte_stream **stream, th_error *error);

#endif
