#include "objects.h"

static bool has_status(const exchange *operation, int status)
{
    return operation->reply && web_status(operation->reply) == status;
}

/* A reply to HEAD has no body, so it cannot tell a missing bucket from a missing key, or expired
 * credentials from wrong ones. A GET can. */
static th_status explain_head(const web_call *call)
{
    exchange operation;
    TH_TRY(exchange_begin(call, "GET", &operation));
    web_add_range(call->arena, &operation.request, 0, 1);
    th_status status = exchange_run(call, &operation);
    return has_status(&operation, 416) ? TH_OK : status;
}

th_status object_head(const web_call *call, exchange *operation)
{
    TH_TRY(exchange_begin(call, "HEAD", operation));
    TH_TRY(web_require_object_key(call, operation->key));
    exchange_offer(operation, FEATURE_READ_CRC, "x-amz-checksum-mode", "ENABLED");
    th_status status = exchange_run(call, operation);
    if (status == TH_OK || !operation->reply || web_classify(operation->reply) == TH_RETRY)
        return status;
    TH_TRY(explain_head(call));
    /* The GET worked: it renewed the credentials or found the region, or the object is new. */
    status = exchange_run(call, operation);
    if (has_status(operation, 400)) { /* or else the server minds the one header that it lacked */
        features *server = &store_of(call)->features;
        operation->left_out |= FEATURE_READ_CRC;
        status = exchange_try(call, operation);
        server->refused |= status == TH_OK ? FEATURE_READ_CRC : 0;
    }
    return has_status(operation, 404) ? TH_RETRY : status;
}

/* The checksum of an upload's checksums ends in "-N", and is passed over. */
static void set_crc(th_object *object, const web_reply *reply)
{
    if (!web_equal(web_header_value(reply, "x-amz-checksum-type"), "COMPOSITE"))
        web_set_crc(object, web_header_value(reply, "x-amz-checksum-crc32c"));
}

th_status object_stat(void *store, const th_request *request, th_object *object, th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(object_head(call, &operation));
    *object = (th_object){.size = sizeof *object};
    if (!web_object_bytes(operation.reply, &object->bytes))
        return web_fail_foreign(call, operation.reply, "the object's length");
    web_set_version(object, web_header_value(operation.reply, "etag"));
    set_crc(object, operation.reply);
    return TH_OK;
}

static th_status verify(const web_call *call, const web_reply *reply, const void *data,
                        uint64_t bytes)
{
    th_object object = {.size = sizeof object};
    set_crc(&object, reply);
    if ((object.flags & TH_OBJECT_HAS_CRC32C) &&
        object.crc32c != call->client->host->crc32c(0, data, bytes))
        return th_fail(call->error, TH_DAMAGED, "is damaged: its checksum does not match");
    return TH_OK;
}

th_status object_read(void *store, const th_request *request, const char *version, uint64_t offset,
                      uint64_t bytes, void *buffer, th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(exchange_begin(call, "GET", &operation));
    TH_TRY(web_require_object_key(call, operation.key));
    /* A listing has no checksums, and a reply has one only where no range is asked for. */
    bool verifies = request->verify_whole && !(store_of(call)->features.refused & FEATURE_READ_CRC);
    if (verifies)
        exchange_offer(&operation, FEATURE_READ_CRC, "x-amz-checksum-mode", "ENABLED");
    else
        web_add_range(call->arena, &operation.request, offset, bytes);
    web_add_header(&operation.request, "if-match", version);
    th_status status = exchange_run(call, &operation);
    if (status == TH_OK && *version &&
        !web_equal(web_header_value(operation.reply, "etag"), version))
        status = TH_CONFLICT; /* a cache on the way may ignore If-Match */
    if (status == TH_CONFLICT)
        return web_fail_changed(call);
    TH_TRY(status);
    TH_TRY(web_read_range(call, operation.reply, offset, bytes, buffer));
    return verifies ? verify(call, operation.reply, buffer, bytes) : TH_OK;
}

th_status object_begin_change(const web_call *call, const char *method, exchange *operation)
{
    TH_TRY(exchange_begin(call, method, operation));
    return web_require_object_key(call, operation->key) == TH_OK ? TH_OK : TH_INVALID;
}

th_status object_remove(void *store, const th_request *request, th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(object_begin_change(call, "DELETE", &operation));
    th_status status = exchange_run(call, &operation);
    return status == TH_NOT_FOUND ? TH_OK : status;
}
