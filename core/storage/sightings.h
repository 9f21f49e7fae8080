/* What remote stores have lately said of objects, in a listing or when asked, so that they need not
 * be asked again. Any thread. */
#ifndef CORE_STORAGE_SIGHTINGS_H
#define CORE_STORAGE_SIGHTINGS_H

#include "base/memory.h"

#include <pthread.h>

typedef struct sightings {
    pthread_mutex_t lock;
    void *tree; /* for tsearch */
} sightings;

#define SIGHTINGS_EMPTY                                                                            \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, NULL                                                            \
    }

/* Returns whether it was worth keeping: only what has a version and content can later be found
 * outdated, by a read. */
bool sightings_add(sightings *seen, const char *url, const th_object *object);

bool sightings_find(sightings *seen, const char *url, th_object *object);
void sightings_free(sightings *seen);

#endif
