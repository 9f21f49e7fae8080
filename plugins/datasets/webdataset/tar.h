/* The members of a tar, with every cut found: also those that other readers take for the end. */
#ifndef WEBDATASET_TAR_H
#define WEBDATASET_TAR_H

#include "archive/unpack.h"

typedef enum member_kind {
    MEMBER_END, /* the end marker */
    MEMBER_FILE,
    MEMBER_LINK,
    MEMBER_OTHER,
} member_kind;

/* It must not move while it is open. Offsets count unpacked bytes. */
typedef struct tar_reader {
    archive_feed feed;
    member_kind kind; /* of the current member */
    byte_buffer name;
    uint64_t bytes;
} tar_reader;

/* The caller closes it, also after a failure. */
th_status tar_open(tar_reader *tar, byte_stream *stream, th_error *error);
void tar_close(tar_reader *tar);

th_status tar_next(tar_reader *tar, th_error *error);

/* All `bytes` of the current member. */
th_status tar_read(tar_reader *tar, void *into, th_error *error);

typedef enum tar_surplus {
    SURPLUS_NONE, /* or only zeros */
    SURPLUS_DATA,
    SURPLUS_TOO_LONG,
} tar_surplus;

/* Reads what follows the end marker, up to `limit` bytes. */
th_status tar_find_surplus(tar_reader *tar, uint64_t limit, tar_surplus *found, th_error *error);

#endif
