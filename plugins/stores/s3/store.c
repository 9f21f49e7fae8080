#include "store.h"

#include "address.h"
#include "credentials.h"
#include "profile.h"

#include <stdlib.h>

struct bucket_region {
    struct bucket_region *next;
    const char *bucket;
    const char *region;
};

bool store_is_region(const char *text)
{
    return *text && web_consists_of(text, WEB_ALPHANUMERIC "-_");
}

/* The option, which a site may have fixed, comes first. Sets "" where nothing names one. */
static th_status find_endpoint(s3_store *store, const profile *settings, const char *option,
                               const char *variable, const char **endpoint, th_error *error)
{
    web_arena *arena = &store->client.arena;
    const struct {
        const char *source, *value;
    } choices[] = {
        {web_format(arena, "%s %s", store->client.section, option),
         web_option(store->options, option)},
        {variable, web_variable(variable)},
        {"AWS_ENDPOINT_URL", web_variable("AWS_ENDPOINT_URL")},
        {"the profile's endpoint_url", profile_value(settings, "endpoint_url")},
    };
    for (size_t i = 0; i < TH_COUNT(choices); i++) {
        *endpoint = choices[i].value;
        if (**endpoint)
            return web_check_endpoint(arena, choices[i].source, endpoint, error);
    }
    return TH_OK;
}

static th_status find_region(s3_store *store, const profile *settings, th_error *error)
{
    const char *variable =
        web_either(web_variable("AWS_REGION"), web_variable("AWS_DEFAULT_REGION"));
    store->region = web_either(web_either(web_option(store->options, "region"), variable),
                               web_either(profile_value(settings, "region"), "us-east-1"));
    if (!store_is_region(store->region))
        return th_fail(error, TH_INVALID,
                       "\"%s\" is not a region's name, such as us-east-1; set region in %s",
                       store->region, store->client.section);
    return TH_OK;
}

static th_status configure(s3_store *store, th_error *error)
{
    web_client *client = &store->client;
    const char *named =
        web_either(web_option(store->options, "profile"), web_variable("AWS_PROFILE"));
    store->profile = web_either(named, "default");
    profile settings;
    TH_TRY(profile_load(&client->arena, store->profile, &settings, error));
    if (*named && !settings.exists)
        return th_fail(error, TH_INVALID,
                       "~/.aws/config and ~/.aws/credentials have no profile \"%s\"; check profile "
                       "in %s, and AWS_PROFILE",
                       named, client->section);

    TH_TRY(find_region(store, &settings, error));
    TH_TRY(find_endpoint(store, &settings, "endpoint", "AWS_ENDPOINT_URL_S3", &store->endpoint,
                         error));
    TH_TRY(find_endpoint(store, &settings, "sts_endpoint", "AWS_ENDPOINT_URL_STS",
                         &store->sts_endpoint, error));
    if (!*store->sts_endpoint)
        store->sts_endpoint = address_of_service(&client->arena, "sts", store->region);
    if (!th_option_is_set(store->options, "ca_bundle"))
        client->ca_bundle =
            web_either(web_variable("AWS_CA_BUNDLE"),
                       web_either(profile_value(&settings, "ca_bundle"), client->ca_bundle));
    store->checksums = th_option_integer(store->options, "checksums");
    return web_arena_check(&client->arena, error);
}

th_status store_create(const th_store_context *context, void **created, th_error *error)
{
    s3_store *store = calloc(1, sizeof *store);
    if (!store)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    store->options = context->options;
    web_refresher_open(&store->refresher, credentials_obtain);
    th_status status = web_client_open(&store->client, context, error);
    if (status == TH_OK)
        status = configure(store, error);
    if (status != TH_OK) {
        store_destroy(store);
        return status;
    }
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
    return entry ? entry->region : store->region;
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
