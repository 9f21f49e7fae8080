/* Azure Blob Storage. */
#include "blobs.h"
#include "credentials.h"
#include "listing.h"
#include "upload.h"

#include <stdlib.h>

static const th_option *const options[] = {
    TH_OPTION("account", TH_OPTION_TEXT, "the storage account, in place of AZURE_STORAGE_ACCOUNT"),
    TH_OPTION("endpoint", TH_OPTION_TEXT,
              "the account's URL, where it is not in Azure's public cloud"),
    TH_OPTION("connection_string", TH_OPTION_TEXT, "in place of AZURE_STORAGE_CONNECTION_STRING",
              .flags = TH_OPTION_SECRET),
    TH_OPTION("credentials", TH_OPTION_CHOICE,
              "auto looks where Azure's tools do; local likewise, but asks no metadata service",
              .fallback = "auto", .choices = "auto|local|anonymous|instance"),
    WEB_CA_BUNDLE_OPTION,
    NULL,
};

static void destroy(void *instance)
{
    azure_store *store = instance;
    web_refresher_close(&store->refresher);
    web_client_close(&store->client);
    free(store);
}

static th_status create(const th_store_context *context, void **created, th_error *error)
{
    azure_store *store = calloc(1, sizeof *store);
    if (!store)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    store->options = context->options;
    web_refresher_open(&store->refresher, credentials_obtain);
    th_status status = web_client_open(&store->client, context, error);
    if (status == TH_OK)
        status = account_find(&store->client.arena, context->options, &store->account, error);
    if (status != TH_OK) {
        destroy(store);
        return status;
    }
    context->traits->parallel_reads = 8;
    context->traits->parallel_parts = 8;
    context->traits->max_parts = UPLOAD_MOST_BLOCKS;
    context->traits->parallel_objects = 64;
    *created = store;
    return TH_OK;
}

static const th_store table = {
    .size = sizeof table,
    .create = create,
    .destroy = destroy,
    .stat = blob_stat,
    .read = blob_read,
    .list = listing_visit,
    .put = upload_whole,
    .remove = blob_remove,
    .upload_begin = upload_begin,
    .upload_part = upload_part,
    .upload_finish = upload_finish,
    .upload_close = upload_close,
};

#define AZURE_PLUGIN(name_)                                                                        \
    TH_PLUGIN(.kind = TH_KIND_STORE, .name = (name_), .options = options, .table = &table,         \
              .summary = "Azure Blob Storage")

TH_EXPORT(AZURE_PLUGIN("azure"), AZURE_PLUGIN("az"))
