/* Bytes from front to back, a piece at a time. A layer, such as gzip's, is a stream over another.
 * Messages name the URL. */
#ifndef DATASETS_STREAM_H
#define DATASETS_STREAM_H

#include "bytes.h"

#define STREAM_PIECE_BYTES (256 << 10)
#define RANGE_PIECE_BYTES (8 << 20)             /* each is a request to the store */
#define MOST_SURPLUS_BYTES (UINT64_C(64) << 20) /* after the end of a format's data */

typedef struct byte_stream byte_stream;
struct byte_stream {
    const char *url;     /* outlives the stream */
    const uint8_t *next; /* what is left of the current piece */
    uint64_t waiting;
    uint64_t offset; /* of `next` */

    /* Sets `next` and `waiting` to a further piece, which is empty at the end and ever after. */
    th_status (*fetch)(byte_stream *stream, th_error *error);
    void (*release)(byte_stream *stream); /* may be NULL; the stream itself is freed for it */
    byte_stream *below;                   /* is closed with it */
};

/* Sees each stored byte once, in order. */
typedef void (*stream_tap)(void *user, const void *data, uint64_t bytes);

/* An object's bytes, of which the first piece is waiting. `tap` may be NULL. The caller closes
 * `*stream`, also after a failure. */
th_status stream_open(const th_io *io, const char *url, stream_tap tap, void *user,
                      byte_stream **stream, th_error *error);

/* The same for a range of the version `object`, which outlives it; `offset` is the object's. */
th_status stream_open_range(const th_io *io, const char *url, const th_object *object,
                            uint64_t offset, uint64_t bytes, byte_stream **stream, th_error *error);

/* The same for bytes in memory, which outlive it. */
th_status stream_over(const char *url, const void *data, uint64_t bytes, byte_stream **stream,
                      th_error *error);

/* Puts a zeroed layer of `bytes`, which starts with a byte_stream, on top of `*stream`. */
th_status stream_add_layer(byte_stream **stream, size_t bytes, th_error *error);

/* Takes NULL. */
void stream_close(byte_stream *stream);

/* Afterwards nothing is waiting only at the end. */
static inline th_status stream_fill(byte_stream *stream, th_error *error)
{
    return stream->waiting > 0 || !stream->fetch ? TH_OK : stream->fetch(stream, error);
}

/* Moves past bytes that are waiting. */
static inline void stream_advance(byte_stream *stream, uint64_t bytes)
{
    stream->next += bytes;
    stream->waiting -= bytes;
    stream->offset += bytes;
}

static inline bool stream_starts_with(const byte_stream *stream, const char *magic)
{
    return stream->waiting >= strlen(magic) && memcmp(stream->next, magic, strlen(magic)) == 0;
}

/* `*got` is less than `bytes` only at the end. With a NULL `buffer` it skips. */
th_status stream_read(byte_stream *stream, void *buffer, uint64_t bytes, uint64_t *got,
                      th_error *error);

/* Makes `*stream`, of which the first piece is waiting, give its text in UTF-8 and without a byte
 * order mark. Text in another encoding is converted whole, and may take `limit` bytes. */
th_status stream_decode_text(byte_stream **stream, uint64_t limit, th_error *error);

/* Reads each layer to its end, so that its checksum is verified and the tap has seen all. It
 * refuses more than MOST_SURPLUS_BYTES. */
th_status stream_finish(byte_stream *stream, th_error *error);

/* Replaces the content of `into` by the rest of the stream, and refuses more than `limit`. */
th_status stream_read_rest(byte_stream *stream, uint64_t limit, byte_buffer *into, th_error *error);

/* The same for a whole object. */
th_status stream_read_object(const th_io *io, const char *url, uint64_t limit, byte_buffer *into,
                             th_error *error);

#endif
