#include "upload.h"

#include "blobs.h"

#include <inttypes.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>

/* All writers of a blob share its uncommitted blocks, so the ids of each upload are its own. */
typedef struct block_upload {
    azure_store *store;
    unsigned char nonce[12];
    bool list_sent;
} block_upload;

/* The service checks each request's body against its MD5, which this returns. */
static const char *set_body(const web_call *call, exchange *operation, const void *data,
                            uint64_t bytes)
{
    const char *md5 = blob_md5(call->arena, data, bytes);
    operation->request.body[0] = (web_bytes){data, bytes};
    web_add_header(&operation->request, "content-md5", md5);
    return md5;
}

/* Sends the request that makes the blob appear. `md5` is what the service will keep as the blob's.
 */
static th_status commit(const web_call *call, exchange *operation, const th_write *write,
                        const char *md5)
{
    web_add_header(&operation->request, "x-ms-meta-" CHECKSUM_NAME,
                   blob_checksum_note(call->arena, write->crc32c, write->bytes, md5));
    if (write->condition == TH_WRITE_IF_ABSENT)
        web_add_header(&operation->request, "if-none-match", "*");
    if (write->condition == TH_WRITE_IF_VERSION)
        exchange_require_version(call, operation, write->version);
    th_status status = exchange_run(call, operation);
    return web_equal(operation->code, "BlobNotFound") ? TH_CONFLICT : status;
}

th_status upload_whole(void *store, const th_request *request, const th_write *write,
                       const void *data, th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(exchange_begin_blob(call, "PUT", TH_INVALID, &operation));
    web_add_header(&operation.request, "x-ms-blob-type", "BlockBlob");
    return commit(call, &operation, write, set_body(call, &operation, data, write->bytes));
}

th_status upload_begin(void *store, const th_request *request, const th_write *write, void **begun,
                       th_error *error)
{
    (void)request, (void)write;
    block_upload *upload = calloc(1, sizeof *upload);
    if (!upload)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    upload->store = store;
    if (RAND_bytes(upload->nonce, sizeof upload->nonce) != 1) {
        free(upload);
        return th_fail(error, TH_FAILED, "OpenSSL has no random numbers");
    }
    *begun = upload;
    return TH_OK;
}

/* A blob's ids must all have one length. */
static const char *block_id(web_arena *arena, const block_upload *upload, uint32_t index)
{
    const char *id = web_format(arena, "%s-%05" PRIu32,
                                web_hex(arena, upload->nonce, sizeof upload->nonce), index);
    return web_base64(arena, id, strlen(id));
}

th_status upload_part(void *instance, const th_request *request, uint32_t index, const void *data,
                      uint64_t bytes, th_error *error)
{
    const block_upload *upload = instance;
    WEB_CALL(call, &upload->store->client, request, error);
    exchange operation;
    TH_TRY(exchange_begin_blob(call, "PUT", TH_INVALID, &operation));
    exchange_add_parameter(call, &operation, "blockid", block_id(call->arena, upload, index));
    exchange_add_parameter(call, &operation, "comp", "block");
    set_body(call, &operation, data, bytes);
    return exchange_run(call, &operation);
}

/* "Latest" finds a block that is committed too, so the list may be sent again. */
static const char *list_blocks(web_arena *arena, const block_upload *upload, const th_write *write)
{
    web_buffer blocks = {0};
    for (uint32_t index = 0; index * write->part_bytes < write->bytes; index++) {
        const char *element =
            web_format(arena, "<Latest>%s</Latest>", block_id(arena, upload, index));
        arena->failed |= !web_append(&blocks, element, strlen(element));
    }
    const char *list =
        web_format(arena, "<?xml version=\"1.0\" encoding=\"utf-8\"?><BlockList>%s</BlockList>",
                   blocks.data ? blocks.data : "");
    free(blocks.data);
    return list;
}

/* A list may be refused because an earlier try took effect; and one whose blocks are gone, because
 * a write came between that also breaks its condition. The call holds the message of `refusal`. */
static th_status judge_refusal(const web_call *call, const block_upload *upload,
                               const th_write *write, th_status refusal)
{
    th_object found;
    th_error error;
    th_status status = blob_stat(call->client, call->request, &found, &error);
    if (status != TH_OK)
        return status == TH_RETRY ? th_fail(call->error, TH_RETRY, "%s", error.message) : refusal;
    if (upload->list_sent && found.bytes == write->bytes && (found.flags & TH_OBJECT_HAS_CRC32C) &&
        found.crc32c == write->crc32c)
        return TH_OK;
    bool is_overtaken =
        write->condition == TH_WRITE_IF_ABSENT ||
        (write->condition == TH_WRITE_IF_VERSION && !web_equal(found.version, write->version));
    return is_overtaken ? TH_CONFLICT : refusal;
}

th_status upload_finish(void *instance, const th_request *request, const th_write *write,
                        th_error *error)
{
    block_upload *upload = instance;
    WEB_CALL(call, &upload->store->client, request, error);
    exchange operation;
    TH_TRY(exchange_begin_blob(call, "PUT", TH_INVALID, &operation));
    exchange_add_parameter(call, &operation, "comp", "blocklist");
    const char *list = list_blocks(call->arena, upload, write);
    set_body(call, &operation, list, strlen(list));
    th_status status = commit(call, &operation, write, "");
    if (status == TH_CONFLICT || status == TH_NOT_FOUND)
        status = judge_refusal(call, upload, write, status);
    upload->list_sent = true;
    return status;
}

/* Uncommitted blocks cannot be discarded without touching the blob; they expire after a week. */
void upload_close(void *instance, const th_request *request)
{
    (void)request;
    free(instance);
}
