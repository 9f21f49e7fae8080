/* What every rank needs of a store, the leader fetches for all: it records what it is told while it
 * opens a source, and the others play that back. Local files, and whatever the record lacks, each
 * reads by itself. */
#ifndef CORE_DATA_MIRROR_H
#define CORE_DATA_MIRROR_H

#include "base/json.h"
#include "storage/io.h"

#include <pthread.h>

/* It must not move. */
typedef struct mirror {
    th_io table; /* first, so that a th_io * is a mirror * */
    io stores;
    pthread_mutex_t lock;
    bool recording;
    uint64_t limit; /* of the tape */
    buffer tape;
    json_t *places; /* of the tape's entries, by their keys; NULL unless it plays */
    int players;    /* open readers of the tape, which keep it past the end */
} mirror;

/* It passes all calls on to the stores. */
void mirror_open(mirror *view, storage *stores);
void mirror_close(mirror *view);

/* io_foresee, unless the leader has asked for the objects already. */
void mirror_foresee(mirror *view, const char *url, int64_t count);

/* Every rank calls both, around the same reading. Between them the leader records up to `limit`
 * bytes, while the others wait in the first. `status` is the reading's. */
th_status mirror_begin(mirror *view, uint64_t limit, th_error *error);
th_status mirror_end(mirror *view, th_status status, th_error *error);

#endif
