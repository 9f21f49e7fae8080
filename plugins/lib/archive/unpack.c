#include "unpack.h"

#include "dataset/gzip.h"

/* Unpacked bytes beyond the first are bounded by the stored ones, a little above gzip's best. */
#define FREE_BYTES (UINT64_C(1) << 30)
#define MOST_RATIO 1100

typedef struct member_stream {
    byte_stream stream;
    archive_feed feed;
    uint8_t piece[STREAM_PIECE_BYTES];
} member_stream;

static la_ssize_t give_piece(struct archive *archive, void *user, const void **piece)
{
    (void)archive;
    archive_feed *feed = user;
    byte_stream *stream = feed->stream;
    if (feed->status != TH_OK || (feed->status = stream_fill(stream, &feed->failure)) != TH_OK)
        return ARCHIVE_FATAL;
    *piece = stream->next;
    feed->piece_bytes = stream->waiting;
    feed->ended = stream->waiting == 0;
    stream_advance(stream, stream->waiting);
    return (la_ssize_t)feed->piece_bytes;
}

th_status archive_feed_open(archive_feed *feed, byte_stream *stream,
                            int (*support)(struct archive *), th_error *error)
{
    *feed = (archive_feed){.archive = archive_read_new(), .stream = stream};
    if (!feed->archive)
        return fail_memory(error);
    /* A mere warning means that libarchive would run a program for it. */
    if (support(feed->archive) != ARCHIVE_OK)
        return th_fail(error, TH_UNSUPPORTED, "%s: this libarchive was built without its format",
                       stream->url);
    if (archive_read_open(feed->archive, feed, NULL, give_piece, NULL) != ARCHIVE_OK)
        return archive_feed_fail(feed, error);
    return TH_OK;
}

void archive_feed_close(archive_feed *feed)
{
    archive_read_free(feed->archive);
}

th_status archive_feed_fail(const archive_feed *feed, th_error *error)
{
    if (feed->status != TH_OK) {
        *error = feed->failure;
        return feed->status;
    }
    const char *cause = archive_error_string(feed->archive);
    return th_fail(error, TH_DAMAGED, "%s: is %s byte %s (%.*s); fetch or write it again",
                   feed->stream->url, feed->ended ? "truncated or damaged at" : "damaged before",
                   grouped(feed->stream->offset).text, cause ? (int)strcspn(cause, "\n") : 7,
                   cause ? cause : "unknown");
}

static th_status fetch_piece(byte_stream *stream, th_error *error)
{
    member_stream *member = (member_stream *)stream;
    if (stream->offset > FREE_BYTES + MOST_RATIO * stream->below->offset)
        return th_fail(
            error, TH_FAILED, "%s: its first %s bytes unpack to more than %s, as no real data does",
            stream->url, grouped(stream->below->offset).text, grouped(stream->offset).text);
    la_ssize_t got = archive_read_data(member->feed.archive, member->piece, sizeof member->piece);
    if (got < 0)
        return archive_feed_fail(&member->feed, error);
    stream->next = member->piece;
    stream->waiting = got;
    return TH_OK;
}

static void release_member(byte_stream *stream)
{
    archive_feed_close(&((member_stream *)stream)->feed);
}

/* A NULL `wanted` takes the first member. */
static th_status open_member(byte_stream **stream, int (*support)(struct archive *),
                             bool (*wanted)(const void *user, const char *name), const void *user,
                             th_error *error)
{
    TH_TRY(stream_add_layer(stream, sizeof(member_stream), error));
    member_stream *member = (member_stream *)*stream;
    member->stream.fetch = fetch_piece;
    member->stream.release = release_member;
    TH_TRY(archive_feed_open(&member->feed, member->stream.below, support, error));
    for (;;) {
        struct archive_entry *entry;
        int result = archive_read_next_header(member->feed.archive, &entry);
        if (result == ARCHIVE_EOF && wanted)
            return TH_NOT_FOUND;
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return archive_feed_fail(&member->feed, error);
        const char *name = archive_entry_pathname(entry);
        if (!wanted || (name && wanted(user, name)))
            return fetch_piece(*stream, error);
    }
}

static int support_compressions(struct archive *archive)
{
    return archive_read_support_filter_bzip2(archive) | archive_read_support_filter_xz(archive) |
           archive_read_support_filter_zstd(archive) | archive_read_support_format_raw(archive);
}

th_status unpack_by_content(byte_stream **stream, th_error *error)
{
    /* The last is the skippable frame with which pzstd starts. */
    static const char *const magics[] = {"BZh", "\xFD\x37zXZ", "\x28\xB5\x2F\xFD", "P*M\x18"};
    for (size_t index = 0; index < TH_COUNT(magics); index++)
        if (stream_starts_with(*stream, magics[index]))
            return open_member(stream, support_compressions, NULL, NULL, error);
    return gzip_unpack(stream, error); /* ISA-L is several times as fast as libarchive's zlib */
}

th_status unpack_zip_member(byte_stream **stream,
                            bool (*wanted)(const void *user, const char *name), const void *user,
                            th_error *error)
{
    return open_member(stream, archive_read_support_format_zip_streamable, wanted, user, error);
}
