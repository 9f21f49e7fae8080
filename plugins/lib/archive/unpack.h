/* libarchive over a stream. */
#ifndef DATASETS_UNPACK_H
#define DATASETS_UNPACK_H

#include <archive.h>
#include <archive_entry.h>

#include "dataset/stream.h"

/* It must not move while it is open. */
typedef struct archive_feed {
    struct archive *archive;
    byte_stream *stream;
    uint64_t piece_bytes; /* of the last piece, which ends at the stream's `next` */
    bool ended;           /* libarchive has asked for more than there is */
    th_status status;     /* of the stream, with its message in `failure` */
    th_error failure;
} archive_feed;

/* `support` enables formats and filters. The caller closes the feed, also after a failure. */
th_status archive_feed_open(archive_feed *feed, byte_stream *stream,
                            int (*support)(struct archive *), th_error *error);
void archive_feed_close(archive_feed *feed);

/* After a failed call of libarchive: the stream's own failure if that was the cause, and otherwise
 * TH_DAMAGED with libarchive's words. */
th_status archive_feed_fail(const archive_feed *feed, th_error *error);

/* Where gzip, bzip2, xz or zstd data is next, makes `*stream` give it unpacked, with its first
 * piece waiting. */
th_status unpack_by_content(byte_stream **stream, th_error *error);

/* Makes `*stream`, a zip file, give the first member that `wanted` accepts, likewise. TH_NOT_FOUND,
 * without a message, where there is none. */
th_status unpack_zip_member(byte_stream **stream,
                            bool (*wanted)(const void *user, const char *name), const void *user,
                            th_error *error);

#endif
