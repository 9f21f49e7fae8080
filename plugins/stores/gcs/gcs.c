/* Google Cloud Storage, through its JSON API. */
#include "credentials.h"
#include "objects.h"
#include "store.h"
#include "upload.h"

#include <stdlib.h>
#include <string.h>

#define EMULATOR "STORAGE_EMULATOR_HOST"

static const th_option *const options[] = {
    TH_OPTION("endpoint", TH_OPTION_TEXT, "the server's URL, where it is not Google's public one"),
    TH_OPTION("project", TH_OPTION_TEXT, "the project to bill, as for a requester-pays bucket"),
    TH_OPTION("credentials", TH_OPTION_CHOICE,
              "auto looks where Google's tools do; local likewise, but asks no metadata service",
              .fallback = "auto", .choices = "auto|local|anonymous|instance"),
    TH_OPTION("credentials_file", TH_OPTION_TEXT, "in place of GOOGLE_APPLICATION_CREDENTIALS"),
    WEB_CA_BUNDLE_OPTION,
    NULL,
};

/* The option, which a site may have fixed, comes first. */
static th_status find_endpoint(gcs_store *store, th_error *error)
{
    web_arena *arena = &store->client.arena;
    const char *chosen = web_option(store->options, "endpoint");
    const char *emulator = web_variable(EMULATOR);
    const char *source = web_format(arena, "%s endpoint", store->client.section);
    store->endpoint = web_either(chosen, "https://storage.googleapis.com");
    store->emulated = !*chosen && *emulator;
    if (store->emulated) {
        source = EMULATOR;
        store->endpoint =
            web_format(arena, "%s%s", strstr(emulator, "://") ? "" : "http://", emulator);
    }
    return web_check_endpoint(arena, source, &store->endpoint, error);
}

static void destroy(void *instance)
{
    gcs_store *store = instance;
    web_refresher_close(&store->refresher);
    web_client_close(&store->client);
    free(store);
}

static th_status create(const th_store_context *context, void **created, th_error *error)
{
    gcs_store *store = calloc(1, sizeof *store);
    if (!store)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    store->options = context->options;
    web_refresher_open(&store->refresher, credentials_obtain);
    th_status status = web_client_open(&store->client, context, error);
    if (status == TH_OK)
        status = find_endpoint(store, error);
    if (status != TH_OK) {
        destroy(store);
        return status;
    }
    context->traits->parallel_reads = 8;
    context->traits->parallel_objects = 64;
    context->traits->rewrite_seconds = 1;
    *created = store;
    return TH_OK;
}

static const th_store table = {
    .size = sizeof table,
    .create = create,
    .destroy = destroy,
    .stat = object_stat,
    .read = object_read,
    .list = object_list,
    .put = upload_whole,
    .remove = object_remove,
    .upload_begin = upload_begin,
    .upload_part = upload_part,
    .upload_finish = upload_finish,
    .upload_close = upload_close,
};

#define GCS_PLUGIN(name_)                                                                          \
    TH_PLUGIN(.kind = TH_KIND_STORE, .name = (name_), .options = options, .table = &table,         \
              .summary = "Google Cloud Storage")

TH_EXPORT(GCS_PLUGIN("gcs"), GCS_PLUGIN("gs"))
