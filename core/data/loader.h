/* Prepares a split's batches ahead of need. Their content does not depend on the threads. */
#ifndef CORE_DATA_LOADER_H
#define CORE_DATA_LOADER_H

#include "data/split.h"

/* This rank's part of a batch. */
typedef struct batch {
    int64_t count; /* fewer than its positions, and perhaps 0, where samples were passed over */
    char *inputs[MAX_INPUTS]; /* each [count, ...] of the split's shape for it */
    void *targets;            /* likewise; NULL where the split has none */
    char **keys;              /* NULL unless they were asked for */
    const float *byte_values; /* NULL unless the first input holds bytes, as th_run describes */

    /* Of the ranks' counts: */
    int64_t before; /* the sum over the lower ranks */
    int64_t total;
    int64_t most;
} batch;

typedef struct loader_range {
    int64_t first; /* batches are counted from 0 over all epochs */
    int64_t end;
    int helpers; /* threads that work ahead; the caller works too while it waits */
    bool with_keys;
    bool with_bytes; /* images may stay bytes, for a backend to normalise */
} loader_range;

typedef struct loader loader;

/* A split has one loader at a time. */
th_status loader_start(split *data, loader_range range, loader **started, th_error *error);

/* A meeting of the ranks; not past the end. The batch holds until the next call. STATUS_STOPPED
 * where a signal comes while it waits for a shard; after any failure the loader can only be
 * stopped. */
th_status loader_next(loader *feed, const batch **next, th_error *error);

/* The memory in which all its batches' inputs lie. */
void *loader_inputs(const loader *feed, uint64_t *bytes);

/* NULL is allowed. */
void loader_stop(loader *feed);

/* What a loader of this split allocates. */
uint64_t loader_memory(const split *data);

#endif
