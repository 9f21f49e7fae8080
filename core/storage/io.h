/* The stores as a data set sees them. What a listing or a `stat` has shown of a remote object
 * answers a later `stat`, and lets a small one be read in one request. */
#ifndef CORE_STORAGE_IO_H
#define CORE_STORAGE_IO_H

#include "storage/sightings.h"
#include "storage/storage.h"

/* It must not move while it is open. */
typedef struct io {
    th_io table; /* first, so that a th_io * is an io * */
    storage *stores;
    sightings seen;
    _Atomic int at_once;        /* the least `parallel_objects` of the stores seen; 0 before any */
    _Atomic uint32_t warned_of; /* a hash of the last folder that had broken links */
} io;

void io_open(io *door, storage *stores);
void io_close(io *door);

/* Takes what another process was told of an object. */
void io_note(io *door, const char *url, const th_object *object);

/* `count` objects of one folder, this among them, are about to be asked for. Where that is quicker
 * and allowed, it lists the folder instead. */
void io_foresee(io *door, const char *url, int64_t count);

/* Asks the store itself, and notes the answer. */
th_status io_look(io *door, const char *url, th_object *object, th_error *error);

#endif
