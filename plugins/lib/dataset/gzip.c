#include "gzip.h"

#include <isa-l/igzip_lib.h>

enum header_flag {
    HAS_CHECKSUM = 2,
    HAS_EXTRA = 4,
    HAS_NAME = 8,
    HAS_COMMENT = 16,
    RESERVED_FLAGS = 0xE0,
};

typedef struct gzip_stream {
    byte_stream stream;
    bool is_zlib;
    struct inflate_state state;
    uint8_t piece[STREAM_PIECE_BYTES];
} gzip_stream;

/* The message is `before`, the form's name, and `after`. */
static th_status fail_data(const gzip_stream *gzip, const char *before, const char *after,
                           th_error *error)
{
    const byte_stream *packed = gzip->stream.below;
    return th_fail(error, TH_DAMAGED, "%s: %sits %s data%s, at byte %s; fetch or write it again",
                   packed->url, before, gzip->is_zlib ? "zlib" : "gzip", after,
                   grouped(packed->offset).text);
}

static th_status fail_truncated(const gzip_stream *gzip, th_error *error)
{
    return fail_data(gzip, "is truncated: ", " ends early", error);
}

/* A gzip file may have several members, and bsdtar pads the last with zeros. */
static th_status find_member(const gzip_stream *gzip, th_error *error)
{
    for (byte_stream *packed = gzip->stream.below;; stream_advance(packed, 1)) {
        TH_TRY(stream_fill(packed, error));
        if (packed->waiting == 0 || (packed->next[0] == 0x1F && !gzip->is_zlib))
            return TH_OK;
        if (packed->next[0] != 0)
            return fail_data(gzip, "has other bytes after ", "", error);
    }
}

/* With a NULL `into` it skips. */
static th_status read_exactly(const gzip_stream *gzip, uint8_t *into, uint64_t bytes,
                              th_error *error)
{
    uint64_t got;
    TH_TRY(stream_read(gzip->stream.below, into, bytes, &got, error));
    return got == bytes ? TH_OK : fail_truncated(gzip, error);
}

static th_status skip_text(const gzip_stream *gzip, th_error *error)
{
    for (uint8_t letter = 1; letter;)
        TH_TRY(read_exactly(gzip, &letter, 1, error));
    return TH_OK;
}

/* Passes over the header, for isal_inflate misreads one that comes in two pieces. */
static th_status begin_member(gzip_stream *gzip, th_error *error)
{
    isal_inflate_reset(&gzip->state);
    if (gzip->is_zlib)
        return read_exactly(gzip, NULL, 2, error);
    uint8_t header[10], length[2];
    TH_TRY(read_exactly(gzip, header, sizeof header, error));
    uint8_t flags = header[3];
    if (memcmp(header, "\x1F\x8B\x08", 3) != 0 || (flags & RESERVED_FLAGS))
        return fail_data(gzip, "", " is damaged", error);
    if (flags & HAS_EXTRA) {
        TH_TRY(read_exactly(gzip, length, sizeof length, error));
        TH_TRY(read_exactly(gzip, NULL, little_endian(length, sizeof length), error));
    }
    if (flags & HAS_NAME)
        TH_TRY(skip_text(gzip, error));
    if (flags & HAS_COMMENT)
        TH_TRY(skip_text(gzip, error));
    return read_exactly(gzip, NULL, flags & HAS_CHECKSUM ? 2 : 0, error);
}

static th_status fetch_piece(byte_stream *stream, th_error *error)
{
    gzip_stream *gzip = (gzip_stream *)stream;
    struct inflate_state *state = &gzip->state;
    byte_stream *packed = stream->below;
    state->next_out = gzip->piece;
    state->avail_out = sizeof gzip->piece;
    while (state->avail_out > 0) {
        if (state->block_state == ISAL_BLOCK_FINISH) {
            TH_TRY(find_member(gzip, error));
            if (packed->waiting == 0)
                break;
            TH_TRY(begin_member(gzip, error));
        }
        TH_TRY(stream_fill(packed, error));
        uint32_t offered = smaller(packed->waiting, STREAM_PIECE_BYTES), room = state->avail_out;
        state->next_in = (uint8_t *)packed->next;
        state->avail_in = offered;
        int result = isal_inflate(state);
        stream_advance(packed, offered - state->avail_in);
        if (result == ISAL_INCORRECT_CHECKSUM)
            return fail_data(gzip, "", " is damaged: the checksum is wrong", error);
        if (result != ISAL_DECOMP_OK)
            return fail_data(gzip, "", " is damaged", error);
        if (offered == 0 && room == state->avail_out && state->block_state != ISAL_BLOCK_FINISH)
            return fail_truncated(gzip, error);
    }
    stream->next = gzip->piece;
    stream->waiting = sizeof gzip->piece - state->avail_out;
    return TH_OK;
}

static th_status add_layer(byte_stream **stream, bool is_zlib, th_error *error)
{
    TH_TRY(stream_add_layer(stream, sizeof(gzip_stream), error));
    gzip_stream *gzip = (gzip_stream *)*stream;
    gzip->stream.fetch = fetch_piece;
    gzip->is_zlib = is_zlib;
    isal_inflate_init(&gzip->state);
    /* The trailer is still verified. */
    gzip->state.crc_flag = is_zlib ? ISAL_ZLIB_NO_HDR_VER : ISAL_GZIP_NO_HDR_VER;
    TH_TRY(begin_member(gzip, error));
    return fetch_piece(*stream, error);
}

th_status gzip_unpack(byte_stream **stream, th_error *error)
{
    return gzip_is_next(*stream) ? add_layer(stream, false, error) : TH_OK;
}

th_status zlib_unpack(byte_stream **stream, th_error *error)
{
    /* Deflate with a window of up to 32 KiB, no dictionary, and a multiple of 31. */
    uint32_t header = (*stream)->waiting >= 2 ? (*stream)->next[0] << 8 | (*stream)->next[1] : 0;
    return (header & 0x8F20) == 0x0800 && header % 31 == 0 ? add_layer(stream, true, error) : TH_OK;
}
