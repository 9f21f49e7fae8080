/* An instance of the store. */
#ifndef AZURE_STORE_H
#define AZURE_STORE_H

#include "account.h"
#include "web/refresh.h"

typedef struct azure_store {
    web_client client; /* first, so that a call leads to its store */
    web_refresher refresher;
    const th_options *options;
    azure_account account;
} azure_store;

static inline azure_store *store_of(const web_call *call)
{
    return (azure_store *)call->client;
}

#endif
