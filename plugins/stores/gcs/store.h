/* An instance of the store. */
#ifndef GCS_STORE_H
#define GCS_STORE_H

#include "web/machine.h"
#include "web/refresh.h"

typedef struct gcs_store {
    web_client client; /* first, so that a call leads to its store */
    web_refresher refresher;
    const th_options *options;
    const char *endpoint;
    bool emulated; /* the endpoint is STORAGE_EMULATOR_HOST */
    atomic_bool asked_about_soft_delete;
    atomic_bool warned_of_encoding;
} gcs_store;

static inline gcs_store *store_of(const web_call *call)
{
    return (gcs_store *)call->client;
}

/* Whether the firmware says so, and the look-up is not turned off. */
static inline bool store_is_on_gce(web_arena *arena)
{
    return !web_is_true(web_variable("NO_GCE_CHECK")) && web_machine_cloud(arena) == WEB_CLOUD_GCE;
}

#endif
