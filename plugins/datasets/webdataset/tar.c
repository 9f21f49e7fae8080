#include "tar.h"

#define TRUNCATED "the shard is truncated, upload it again"

enum {
    BLOCK_BYTES = 512
};

static uint64_t position(const tar_reader *tar)
{
    return archive_filter_bytes(tar->feed.archive, 0);
}

th_status tar_open(tar_reader *tar, byte_stream *stream, th_error *error)
{
    *tar = (tar_reader){.kind = MEMBER_END};
    if (stream->waiting == 0)
        return th_fail(error, TH_DAMAGED, "%s: is empty: it ends at byte 0; " TRUNCATED,
                       stream->url);
    char start[41] = {0};
    for (size_t at = 0; at < smaller(stream->waiting, sizeof start - 1); at++)
        start[at] = stream->next[at] >= ' ' && stream->next[at] <= '~' ? stream->next[at] : '.';
    uint64_t bytes = stream->waiting;

    th_status status =
        archive_feed_open(&tar->feed, stream, archive_read_support_format_tar, error);
    if (status != TH_DAMAGED || tar->feed.status != TH_OK)
        return status;
    if (bytes < BLOCK_BYTES && *start != '<')
        return th_fail(error, TH_DAMAGED,
                       "%s: ends inside its first header at byte %s; it is truncated, or no tar",
                       stream->url, grouped(bytes).text);
    return th_fail(error, TH_DAMAGED, "%s: is not a tar: it starts with \"%s\"%s", stream->url,
                   start, *start == '<' ? ", like a web page" : "");
}

void tar_close(tar_reader *tar)
{
    archive_feed_close(&tar->feed);
    free(tar->name.data);
}

/* `place` says where the end is, as seen from the current member. */
static th_status fail_cut(const tar_reader *tar, const char *place, th_error *error)
{
    const archive_feed *feed = &tar->feed;
    if (feed->status != TH_OK || !feed->ended)
        return archive_feed_fail(feed, error);
    return th_fail(error, TH_DAMAGED, "%s: ends %s member \"%.200s\" at byte %s; " TRUNCATED,
                   feed->stream->url, place, tar->name.data ? (const char *)tar->name.data : "",
                   grouped(feed->stream->offset).text);
}

th_status tar_next(tar_reader *tar, th_error *error)
{
    struct archive *archive = tar->feed.archive;
    if (tar->kind != MEMBER_END && archive_read_data_skip(archive) != ARCHIVE_OK)
        return fail_cut(tar, "inside", error);
    uint64_t start = position(tar);
    struct archive_entry *entry;
    int result = archive_read_next_header(archive, &entry);
    if (result == ARCHIVE_EOF && tar->feed.status == TH_OK) {
        tar->kind = MEMBER_END;
        return position(tar) > start ? TH_OK : fail_cut(tar, "without an end marker after", error);
    }
    /* It warns of a name outside the locale's characters, and then gives the bytes as stored. */
    const char *name =
        result == ARCHIVE_OK || result == ARCHIVE_WARN ? archive_entry_pathname(entry) : NULL;
    if (!name && (tar->feed.ended || tar->feed.status != TH_OK))
        return fail_cut(tar, tar->name.data ? "inside the header after" : "before its first",
                        error);
    if (!name || archive_entry_size(entry) < 0)
        return th_fail(error, TH_DAMAGED,
                       "%s: the header at byte %s is damaged; upload the shard again",
                       tar->feed.stream->url, grouped(start).text);
    bool is_link = archive_entry_hardlink(entry) || archive_entry_filetype(entry) == AE_IFLNK;
    tar->kind = is_link                                     ? MEMBER_LINK
                : archive_entry_filetype(entry) == AE_IFREG ? MEMBER_FILE
                                                            : MEMBER_OTHER;
    tar->bytes = archive_entry_size(entry);
    return bytes_assign(&tar->name, name, strlen(name), error);
}

th_status tar_read(tar_reader *tar, void *into, th_error *error)
{
    for (uint64_t done = 0; done < tar->bytes;) {
        la_ssize_t got =
            archive_read_data(tar->feed.archive, (uint8_t *)into + done, tar->bytes - done);
        if (got < 0)
            return fail_cut(tar, "inside", error);
        if (got == 0) { /* a sparse file that ends in a hole */
            memset((uint8_t *)into + done, 0, tar->bytes - done);
            break;
        }
        done += got;
    }
    return TH_OK;
}

static bool all_zeros(const uint8_t *data, uint64_t bytes)
{
    return bytes == 0 || (data[0] == 0 && memcmp(data, data + 1, bytes - 1) == 0);
}

th_status tar_find_surplus(tar_reader *tar, uint64_t limit, tar_surplus *found, th_error *error)
{
    byte_stream *stream = tar->feed.stream;
    uint64_t end = position(tar), unread = smaller(stream->offset - end, tar->feed.piece_bytes);
    bool is_padding = all_zeros(stream->next - unread, unread);
    do {
        stream_advance(stream, stream->waiting);
        TH_TRY(stream_fill(stream, error));
        is_padding &= all_zeros(stream->next, stream->waiting);
    } while (stream->waiting > 0 && stream->offset + stream->waiting - end <= limit);
    *found = stream->waiting > 0 ? SURPLUS_TOO_LONG : is_padding ? SURPLUS_NONE : SURPLUS_DATA;
    return TH_OK;
}
