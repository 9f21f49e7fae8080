/* An object that is read from front to back through a window, and verified on the way. */
#ifndef CORE_STORAGE_WINDOW_H
#define CORE_STORAGE_WINDOW_H

#include "storage/storage.h"

/* How far the checksum has come. */
typedef struct window_mark {
    uint64_t bytes;
    uint32_t crc32c;
} window_mark;

/* Zeroed, it is closed. An object that changes or vanishes while it is open is TH_DAMAGED. */
typedef struct object_window {
    storage *stores;
    char *url;
    blob content;        /* its `object` is the whole one, with the checksum to expect */
    uint64_t start, end; /* of the data, in the object */
    bool is_whole;       /* the data is all of it, verified, and stays */
    window_mark checked;
    window_mark head; /* where each pass begins */
} object_window;

/* An object of up to `room` bytes is fetched whole. `crc32c` may be NULL. The caller closes it,
 * also after a failure. */
th_status window_open(object_window *window, storage *stores, const char *url,
                      const uint32_t *crc32c, uint64_t room, th_error *error);
void window_close(object_window *window);

/* Before the first pass: makes `content.data` begin with the object's first `bytes`, or all of it.
 */
th_status window_read_head(object_window *window, uint64_t bytes, th_error *error);

/* The caller has taken so many of those, and passes go on from there. They verify these very bytes,
 * so a header that came damaged stays so. */
void window_end_head(object_window *window, uint64_t bytes);

/* Points at the bytes from `offset` on, of which there are then `*available`, and `least` or more.
 * The caller knows that the object has those. */
th_status window_view(object_window *window, uint64_t offset, uint64_t least, const char **data,
                      uint64_t *available, th_error *error);

/* Ends a pass, and frees the window. With `verify`, where there is a checksum, it first reads the
 * rest and compares. */
th_status window_end_pass(object_window *window, bool verify, th_error *error);

/* Fetches it whole, for reads in any order and as often as need be. */
th_status window_hold(object_window *window, th_error *error);

#endif
