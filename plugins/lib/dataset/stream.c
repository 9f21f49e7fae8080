#include "stream.h"

#include <internal/encoding.h>

typedef struct object_stream {
    byte_stream stream;
    const th_io *io;
    th_reader *reader;
    stream_tap tap;
    void *user;
    uint8_t *piece; /* not part of the struct, so that a small file does not pay for clearing it */
} object_stream;

th_status stream_add_layer(byte_stream **stream, size_t bytes, th_error *error)
{
    byte_stream *layer = calloc(1, bytes);
    if (!layer)
        return fail_memory(error);
    layer->below = *stream;
    layer->url = *stream ? (*stream)->url : NULL;
    layer->next = (const uint8_t *)"";
    *stream = layer;
    return TH_OK;
}

static th_status fetch_object(byte_stream *stream, th_error *error)
{
    object_stream *object = (object_stream *)stream;
    uint64_t got;
    TH_TRY(object->io->read(object->reader, object->piece, STREAM_PIECE_BYTES, &got, error));
    stream->next = object->piece;
    stream->waiting = got;
    if (object->tap)
        object->tap(object->user, object->piece, got);
    return TH_OK;
}

static void release_object(byte_stream *stream)
{
    object_stream *object = (object_stream *)stream;
    if (object->reader)
        object->io->close(object->reader);
    free(object->piece);
}

th_status stream_open(const th_io *io, const char *url, stream_tap tap, void *user,
                      byte_stream **stream, th_error *error)
{
    *stream = NULL;
    TH_TRY(stream_add_layer(stream, sizeof(object_stream), error));
    object_stream *object = (object_stream *)*stream;
    *object = (object_stream){{.url = url, .fetch = fetch_object, .release = release_object},
                              .io = io,
                              .tap = tap,
                              .user = user,
                              .piece = malloc(STREAM_PIECE_BYTES)};
    if (!object->piece)
        return fail_memory(error);
    TH_TRY(io->open(io, url, &object->reader, error));
    return fetch_object(*stream, error);
}

typedef struct range_stream {
    byte_stream stream;
    const th_io *io;
    const th_object *object;
    uint64_t end;
    byte_buffer piece;
} range_stream;

static th_status fetch_range(byte_stream *stream, th_error *error)
{
    range_stream *range = (range_stream *)stream;
    /* The first are small, so that a look at a header does not fetch much. */
    uint64_t bytes = smaller(smaller(range->end - stream->offset, RANGE_PIECE_BYTES),
                             4 * (stream->offset + STREAM_PIECE_BYTES));
    TH_TRY(bytes_resize(&range->piece, bytes, error));
    TH_TRY(range->io->read_range(range->io, stream->url, range->object, stream->offset, bytes,
                                 range->piece.data, error));
    stream->next = range->piece.data;
    stream->waiting = bytes;
    return TH_OK;
}

static void release_range(byte_stream *stream)
{
    free(((range_stream *)stream)->piece.data);
}

th_status stream_open_range(const th_io *io, const char *url, const th_object *object,
                            uint64_t offset, uint64_t bytes, byte_stream **stream, th_error *error)
{
    *stream = NULL;
    TH_TRY(stream_add_layer(stream, sizeof(range_stream), error));
    *(range_stream *)*stream = (range_stream){
        {.url = url, .offset = offset, .fetch = fetch_range, .release = release_range},
        .io = io,
        .object = object,
        .end = offset + bytes};
    return fetch_range(*stream, error);
}

th_status stream_over(const char *url, const void *data, uint64_t bytes, byte_stream **stream,
                      th_error *error)
{
    *stream = NULL;
    TH_TRY(stream_add_layer(stream, sizeof **stream, error));
    **stream = (byte_stream){.url = url, .next = data, .waiting = bytes};
    return TH_OK;
}

void stream_close(byte_stream *stream)
{
    while (stream) {
        byte_stream *below = stream->below;
        if (stream->release)
            stream->release(stream);
        free(stream);
        stream = below;
    }
}

th_status stream_read(byte_stream *stream, void *buffer, uint64_t bytes, uint64_t *got,
                      th_error *error)
{
    for (*got = 0; *got < bytes;) {
        TH_TRY(stream_fill(stream, error));
        uint64_t piece = smaller(bytes - *got, stream->waiting);
        if (piece == 0)
            break;
        if (buffer)
            memcpy((uint8_t *)buffer + *got, stream->next, piece);
        stream_advance(stream, piece);
        *got += piece;
    }
    return TH_OK;
}

th_status stream_finish(byte_stream *stream, th_error *error)
{
    for (uint64_t skipped; stream; stream = stream->below) {
        TH_TRY(stream_read(stream, NULL, MOST_SURPLUS_BYTES + 1, &skipped, error));
        if (skipped > MOST_SURPLUS_BYTES)
            return th_fail(error, TH_FAILED,
                           "%s: more than %s bytes follow its last sample; write it again",
                           stream->url, grouped(MOST_SURPLUS_BYTES).text);
    }
    return TH_OK;
}

th_status stream_read_rest(byte_stream *stream, uint64_t limit, byte_buffer *into, th_error *error)
{
    TH_TRY(bytes_resize(into, 0, error));
    for (;;) {
        TH_TRY(stream_fill(stream, error));
        if (stream->waiting == 0)
            return TH_OK;
        if (stream->waiting > limit - into->bytes)
            return th_fail(error, TH_FAILED, "%s: takes more than the limit of %s bytes",
                           stream->url, grouped(limit).text);
        TH_TRY(bytes_append(into, stream->next, stream->waiting, error));
        stream_advance(stream, stream->waiting);
    }
}

th_status stream_read_object(const th_io *io, const char *url, uint64_t limit, byte_buffer *into,
                             th_error *error)
{
    byte_stream *stream;
    th_status status = stream_open(io, url, NULL, NULL, &stream, error);
    if (status == TH_OK)
        status = stream_read_rest(stream, limit, into, error);
    stream_close(stream);
    return status;
}

typedef struct text_stream {
    byte_stream stream;
    decoded_text text;
} text_stream;

static void release_text(byte_stream *stream)
{
    free(((text_stream *)stream)->text.converted);
}

static th_status add_text_layer(byte_stream **stream, const byte_buffer *stored, th_error *error)
{
    TH_TRY(stream_add_layer(stream, sizeof(text_stream), error));
    text_stream *layer = (text_stream *)*stream;
    layer->stream.release = release_text;
    th_status status = encoding_decode(stored->data, stored->bytes, &layer->text, error);
    if (status != TH_OK)
        return th_fail(error, status, "%s: %s", layer->stream.url, error->message);
    layer->stream.next = (const uint8_t *)layer->text.data;
    layer->stream.waiting = layer->text.bytes;
    return TH_OK;
}

th_status stream_decode_text(byte_stream **stream, uint64_t limit, th_error *error)
{
    const encoding_mark *mark = encoding_find_mark((*stream)->next, (*stream)->waiting);
    if (!mark->encoding) {
        stream_advance(*stream, mark->bytes);
        return TH_OK;
    }
    byte_buffer stored = {0};
    th_status status = stream_read_rest(*stream, limit, &stored, error);
    if (status == TH_OK)
        status = add_text_layer(stream, &stored, error);
    free(stored.data);
    return status;
}
