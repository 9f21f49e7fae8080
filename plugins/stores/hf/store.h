/* An instance of the store. */
#ifndef HF_STORE_H
#define HF_STORE_H

#include "web/redirect.h"
#include "web/refresh.h"

typedef struct hf_store {
    web_client client; /* first, so that a call leads to its store */
    web_refresher refresher;
    web_targets targets;
    pthread_mutex_t pinning; /* so that threads which begin together ask for a commit once */
    const char *endpoint;
} hf_store;

static inline hf_store *store_of(const web_call *call)
{
    return (hf_store *)call->client;
}

#endif
