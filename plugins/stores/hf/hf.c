/* Repositories on the Hugging Face Hub, read only. */
#include "files.h"
#include "listing.h"
#include "store.h"
#include "token.h"

#include <stdlib.h>

static const th_option *const options[] = {
    TH_OPTION("endpoint", TH_OPTION_TEXT,
              "the Hub's URL, in place of HF_ENDPOINT or the public one"),
    WEB_CA_BUNDLE_OPTION,
    NULL,
};

/* The option, which a site may have fixed, comes first. */
static th_status find_endpoint(hf_store *store, const char *chosen, th_error *error)
{
    store->endpoint =
        web_either(chosen, web_either(web_variable("HF_ENDPOINT"), "https://huggingface.co"));
    return web_check_endpoint(&store->client.arena, *chosen ? "endpoint" : "HF_ENDPOINT",
                              &store->endpoint, error);
}

static void destroy(void *instance)
{
    hf_store *store = instance;
    pthread_mutex_destroy(&store->pinning);
    web_targets_close(&store->targets);
    web_refresher_close(&store->refresher);
    web_client_close(&store->client);
    free(store);
}

static th_status create(const th_store_context *context, void **created, th_error *error)
{
    hf_store *store = calloc(1, sizeof *store);
    if (!store)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    pthread_mutex_init(&store->pinning, NULL);
    web_targets_open(&store->targets);
    web_refresher_open(&store->refresher, token_obtain);
    th_status status = web_client_open(&store->client, context, error);
    if (status == TH_OK)
        status = find_endpoint(store, web_option(context->options, "endpoint"), error);
    if (status != TH_OK) {
        destroy(store);
        return status;
    }
    context->traits->parallel_reads = 8;
    context->traits->parallel_objects = 16;
    *created = store;
    return TH_OK;
}

static const th_store table = {
    .size = sizeof table,
    .flags = TH_STORE_PINS,
    .create = create,
    .destroy = destroy,
    .stat = file_stat,
    .read = file_read,
    .list = listing_visit,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_STORE, .name = "hf", .options = options, .table = &table,
                    .summary = "the Hugging Face Hub, read only"))
