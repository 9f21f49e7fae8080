#include "commit.h"

#include "objects.h"

#include <string.h>

#define NO_VERSION "\"00000000000000000000000000000000\""

static th_status fail_gone(const web_call *call)
{
    return th_fail(call->error, TH_CONFLICT, "the version to be replaced is gone");
}

/* Checks the condition as of now. */
static th_status look(const web_call *call, const th_write *write)
{
    exchange present;
    th_status status = object_head(call, &present);
    if (status != TH_NOT_FOUND)
        TH_TRY(status);
    if (write->condition == TH_WRITE_IF_ABSENT)
        return status == TH_OK ? th_fail(call->error, TH_CONFLICT, "exists already") : TH_OK;
    bool same =
        status == TH_OK && web_equal(web_header_value(present.reply, "etag"), write->version);
    return same ? TH_OK : fail_gone(call);
}

/* Without a version, the condition is that the object is absent. */
static web_header condition_header(const web_call *call, const char *version, bool bare)
{
    if (!version)
        return (web_header){"if-none-match", "*"};
    if (bare && *version == '"')
        version = web_copy(call->arena, version + 1, strcspn(version + 1, "\""));
    return (web_header){"if-match", version};
}

/* `operation` becomes `plain` with the condition. One that is proven is never left out. */
static th_status send_if(const web_call *call, const exchange *plain, unsigned feature,
                         web_header condition, exchange *operation)
{
    *operation = *plain;
    if (store_of(call)->features.proven & feature)
        web_add_header(&operation->request, condition.name, condition.value);
    else
        exchange_offer(operation, feature, condition.name, condition.value);
    th_status status = exchange_run(call, operation);
    return web_equal(operation->code, "NoSuchKey") ? fail_gone(call) : status;
}

static th_status send_conditional(const web_call *call, exchange *operation, unsigned feature,
                                  const th_write *write)
{
    features *server = &store_of(call)->features;
    const exchange plain = *operation;
    const char *version = write->condition == TH_WRITE_IF_VERSION ? write->version : NULL;
    const bool is_proven = server->proven & feature, bare = server->bare_versions;
    if (version || !is_proven) /* MinIO lets If-Match pass where there is no object */
        TH_TRY(look(call, write));
    th_status status =
        send_if(call, &plain, feature, condition_header(call, version, bare), operation);
    if (status != TH_CONFLICT || !version || is_proven || bare)
        return status;
    /* Ceph may refuse the very version that it holds, for its quotes. */
    TH_TRY(look(call, write));
    TH_TRY(send_if(call, &plain, feature, condition_header(call, version, true), operation));
    server->bare_versions = true;
    return TH_OK;
}

/* Repeats a PUT that has succeeded, under a condition that is false. A server that lets it pass
 * stores the same bytes again. Any other answer leaves the question to the next write. */
static void try_out(const web_call *call, exchange repeated, unsigned feature)
{
    features *server = &store_of(call)->features;
    if ((server->proven | server->ignored | server->refused) & feature)
        return;
    const char *version = feature == FEATURE_IF_VERSION ? NO_VERSION : NULL;
    web_header condition = condition_header(call, version, server->bare_versions);
    web_add_header(&repeated.request, condition.name, condition.value);
    repeated.left_out = server->refused;
    th_error ignored;
    th_status status =
        exchange_try(&(web_call){call->client, call->request, &ignored, call->arena}, &repeated);
    if (status == TH_CONFLICT)
        server->proven |= feature;
    if (status == TH_OK)
        features_miss(server, call, &server->ignored, feature);
}

static th_status put_conditional(const web_call *call, exchange *operation, const th_write *write)
{
    features *server = &store_of(call)->features;
    unsigned feature =
        write->condition == TH_WRITE_IF_ABSENT ? FEATURE_IF_ABSENT : FEATURE_IF_VERSION;
    if (server->proven & feature)
        return send_conditional(call, operation, feature, write);
    const exchange plain = *operation;
    pthread_mutex_lock(&server->turn);
    th_status status = send_conditional(call, operation, feature, write);
    if (status == TH_OK)
        try_out(call, plain, feature);
    pthread_mutex_unlock(&server->turn);
    return status;
}

th_status commit_put(void *store, const th_request *request, const th_write *write,
                     const void *data, th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(object_begin_change(call, "PUT", &operation));
    operation.request.body[0] = (web_bytes){data, write->bytes};
    exchange_add_encryption(call, &operation);
    operation.crc_feature = FEATURE_PUT_CRC;
    exchange_offer(&operation, FEATURE_PUT_CRC, "x-amz-checksum-crc32c",
                   web_crc_text(call->arena, write->crc32c));
    /* Some servers keep a checksum only where this announces it. */
    exchange_offer(&operation, FEATURE_PUT_CRC, "x-amz-sdk-checksum-algorithm", "CRC32C");
    TH_TRY(write->condition == TH_WRITE_ALWAYS ? exchange_run(call, &operation)
                                               : put_conditional(call, &operation, write));
    if (*web_header_value(operation.reply, "x-amz-checksum-crc32c"))
        store_of(call)->features.proven |= FEATURE_PUT_CRC;
    return TH_OK;
}

th_status commit_upload(const web_call *call, exchange *operation, const th_write *write)
{
    if (write->condition == TH_WRITE_ALWAYS)
        return exchange_run(call, operation);
    return send_conditional(call, operation, FEATURE_UPLOAD_CONDITION, write);
}
