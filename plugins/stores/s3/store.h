/* An instance of the store: its settings, and what it has learnt about the server. */
#ifndef S3_STORE_H
#define S3_STORE_H

#include "server_features.h"
#include "settings.h"
#include "web/refresh.h"

typedef struct s3_store {
    web_client client; /* first, so that a call leads to its store */
    web_refresher refresher;
    const th_options *options;
    s3_settings settings;
    features features;
    struct bucket_region *bucket_regions; /* learnt from redirects, under the client's lock */
} s3_store;

static inline s3_store *store_of(const web_call *call)
{
    return (s3_store *)call->client;
}

th_status store_create(const th_store_context *context, void **store, th_error *error);
void store_destroy(void *store);

const char *store_bucket_region(s3_store *store, const char *bucket);
void store_learn_region(s3_store *store, const char *bucket, const char *region);

#endif
