/* Files on a web server, read only. It sends nothing but GET, which is all that a presigned URL
 * allows. */
#include "fetch.h"
#include "open_responses.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define PEEK_BYTES 1024 /* enough to recognise an error page and quote its title */

typedef struct http_store {
    web_client client;
    open_responses lot;
    web_targets targets;
} http_store;

static const th_option *const options[] = {WEB_CA_BUNDLE_OPTION, NULL};

static void destroy(void *instance)
{
    http_store *store = instance;
    open_responses_close(&store->lot);
    web_targets_close(&store->targets);
    web_client_close(&store->client);
    free(store);
}

static th_status create(const th_store_context *context, void **created, th_error *error)
{
    http_store *store = calloc(1, sizeof *store);
    if (!store)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    open_responses_open(&store->lot);
    web_targets_open(&store->targets);
    th_status status = web_client_open(&store->client, context, error);
    if (status != TH_OK) {
        destroy(store);
        return status;
    }
    context->traits->parallel_reads = 4;
    context->traits->parallel_objects = 32;
    *created = store;
    return TH_OK;
}

/* The ETag; failing that the time of the last change, which alone is too coarse, and the length. */
static void set_version(const web_call *call, const web_reply *reply, th_object *object)
{
    const char *version = web_header_value(reply, "etag");
    const char *changed = web_header_value(reply, "last-modified");
    uint64_t bytes = 0;
    if (!*version && *changed) {
        web_object_bytes(reply, &bytes);
        version = web_format(call->arena, "%s, %" PRIu64 " bytes", changed, bytes);
    }
    web_set_version(object, version);
}

/* Cloud Storage names the checksum of the whole object, as it is stored, in every reply. */
static void set_crc(const web_call *call, const web_reply *reply, th_object *object)
{
    const char *hash = strstr(web_header_value(reply, "x-goog-hash"), "crc32c=");
    if (hash && !web_equal(web_header_value(reply, "x-goog-stored-content-encoding"), "gzip")) {
        hash += strlen("crc32c=");
        web_set_crc(object, web_copy(call->arena, hash, strcspn(hash, ", ")));
    }
}

/* For a server that does not tell the length. */
static th_status count_bytes(const web_call *call, web_reply *reply, uint64_t *bytes)
{
    if (web_status(reply) == 206)
        return th_fail(call->error, TH_UNSUPPORTED, "%s does not tell the file's length",
                       web_origin(reply));
    TH_TRY(web_drain(call, reply));
    *bytes = web_position(reply);
    return TH_OK;
}

static th_status stat_object(void *instance, const th_request *request, th_object *object,
                             th_error *error)
{
    http_store *store = instance;
    WEB_CALL(call, &store->client, request, error);
    const char *target = "";
    web_reply *reply;
    TH_TRY(fetch_range(call, 0, PEEK_BYTES, &target, &reply));
    *object = (th_object){.size = sizeof *object};
    set_version(call, reply, object);
    web_targets_set(&store->targets, call, object->version, target);
    if (web_status(reply) == 416) { /* it is empty, or the server minds a range past the end */
        const char *total = strchr(web_header_value(reply, "content-range"), '/');
        if (total)
            web_parse_count(total + 1, &object->bytes);
        return TH_OK;
    }
    set_crc(call, reply, object);
    if (!web_object_bytes(reply, &object->bytes))
        return count_bytes(call, reply, &object->bytes);
    /* Once the reply is over, its connection can serve the next request. */
    return web_status(reply) == 206 ? web_drain(call, reply) : TH_OK;
}

static th_status open_range(const web_call *call, const char *version, uint64_t offset,
                            uint64_t bytes, const char **target, web_reply **reply)
{
    TH_TRY(fetch_range(call, offset, bytes, target, reply));
    th_object present;
    set_version(call, *reply, &present);
    if (web_status(*reply) == 416 || (*version && !web_equal(version, present.version)))
        return web_fail_changed(call);
    return TH_OK;
}

/* Where the file's redirects last led is asked first. It may have expired, or be a mirror that is
 * down, so it is forgotten at its first failure. */
static th_status read_afresh(http_store *store, const web_call *call, const char *version,
                             uint64_t offset, uint64_t bytes, void *buffer, web_reply **reply)
{
    const char *target = web_targets_get(&store->targets, call, version);
    if (*target) {
        th_status status = open_range(call, version, offset, bytes, &target, reply);
        if (status == TH_OK)
            status = web_read_range(call, *reply, offset, bytes, buffer);
        if (status != TH_OK)
            web_targets_set(&store->targets, call, version, target = "");
        if (status == TH_OK || status == TH_RETRY)
            return status;
    }
    TH_TRY(open_range(call, version, offset, bytes, &target, reply));
    web_targets_set(&store->targets, call, version, target);
    return web_read_range(call, *reply, offset, bytes, buffer);
}

static th_status read_range(void *instance, const th_request *request, const char *version,
                            uint64_t offset, uint64_t bytes, void *buffer, th_error *error)
{
    http_store *store = instance;
    WEB_CALL(call, &store->client, request, error);
    const char *key = web_format(call->arena, "%s\n%s", request->url, version);
    web_reply *reply = open_responses_take(&store->lot, call, key, offset);
    /* The server may have tired of a parked reply. */
    if (!reply || web_read(call, reply, offset, bytes, buffer) != TH_OK)
        TH_TRY(read_afresh(store, call, version, offset, bytes, buffer, &reply));
    uint64_t total = UINT64_MAX;
    web_object_bytes(reply, &total);
    if (web_status(reply) == 200 && offset + bytes < total)
        open_responses_leave(&store->lot, call, key, reply);
    return TH_OK;
}

static const th_store table = {
    .size = sizeof table,
    .create = create,
    .destroy = destroy,
    .stat = stat_object,
    .read = read_range,
};

#define HTTP_PLUGIN(name_)                                                                         \
    TH_PLUGIN(.kind = TH_KIND_STORE, .name = (name_), .options = options, .table = &table,         \
              .summary = "files on a web server, read only")

TH_EXPORT(HTTP_PLUGIN("http"), HTTP_PLUGIN("https"))
