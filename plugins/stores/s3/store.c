#include "store.h"

#include "credentials.h"

#include <stdlib.h>

struct bucket_region {
    struct bucket_region *next;
    const char *bucket;
    const char *region;
};

th_status store_create(const th_store_context *context, void **created, th_error *error)
{
    s3_store *store = calloc(1, sizeof *store);
    if (!store)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    store->options = context->options;
    web_refresher_open(&store->refresher, credentials_obtain);
    th_status status = web_client_open(&store->client, context, error);
    if (status == TH_OK)
        status = settings_read(&store->settings, &store->client, store->options, error);
    if (status != TH_OK) {
        store_destroy(store);
        return status;
    }
    features_open(&store->features, !*store->settings.address.endpoint,
                  th_option_integer(store->options, "checksums"));
    context->traits->parallel_reads = 8;
    context->traits->parallel_parts = 8;
    context->traits->parallel_objects = 64;
    context->traits->max_parts = 10000;
    *created = store;
    return TH_OK;
}

void store_destroy(void *instance)
{
    s3_store *store = instance;
    web_refresher_close(&store->refresher);
    web_client_close(&store->client);
    free(store);
}

const char *store_bucket_region(s3_store *store, const char *bucket)
{
    pthread_mutex_lock(&store->client.lock);
    const struct bucket_region *entry = store->bucket_regions;
    while (entry && !web_equal(entry->bucket, bucket))
        entry = entry->next;
    pthread_mutex_unlock(&store->client.lock);
    return entry ? entry->region : store->settings.region;
}

void store_learn_region(s3_store *store, const char *bucket, const char *region)
{
    web_arena *arena = &store->client.arena;
    pthread_mutex_lock(&store->client.lock);
    struct bucket_region *entry = web_allocate(arena, sizeof *entry);
    bucket = web_format(arena, "%s", bucket);
    region = web_format(arena, "%s", region);
    if (entry && *region) {
        *entry = (struct bucket_region){store->bucket_regions, bucket, region};
        store->bucket_regions = entry;
    }
    pthread_mutex_unlock(&store->client.lock);
}
