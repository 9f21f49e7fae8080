/* What every rank needs of a store, the leader fetches for all: it records what it is told while it
 * opens a source, and the others play that back. Local files, and whatever the record lacks, each
 * reads by itself. */
#ifndef CORE_DATA_REPLAY_H
#define CORE_DATA_REPLAY_H

#include "base/json.h"
#include "storage/io.h"

#include <pthread.h>

/* It must not move. */
typedef struct replay {
    th_io table; /* first, so that a th_io * is a replay * */
    io stores;
    pthread_mutex_t lock;
    bool recording;
    uint64_t limit; /* of the tape */
    buffer tape;
    json_t *places; /* of the tape's entries, by their keys; NULL unless it plays */
    int players;    /* open readers of the tape, which keep it past the end */
} replay;

/* It passes all calls on to the stores. */
void replay_open(replay *view, storage *stores);
void replay_close(replay *view);

/* io_foresee, unless the leader has asked for the objects already. */
void replay_foresee(replay *view, const char *url, int64_t count);

/* Every rank calls both, around the same reading. Between them the leader records up to `limit`
 * bytes, while the others wait in the first. `status` is the reading's. */
th_status replay_begin(replay *view, uint64_t limit, th_error *error);
th_status replay_end(replay *view, th_status status, th_error *error);

#endif
