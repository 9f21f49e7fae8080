/* An instance of the store. */
#ifndef GCS_STORE_H
#define GCS_STORE_H

#include "web/refresh.h"

typedef struct gcs_store {
    web_client client; /* first, so that a call leads to its store */
    web_refresher refresher;
    const th_options *options;
    const char *endpoint;
    bool emulated; /* the endpoint is STORAGE_EMULATOR_HOST */
} gcs_store;

static inline gcs_store *store_of(const web_call *call)
{
    return (gcs_store *)call->client;
}

#endif
