#include "blobs.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>

const char *blob_checksum_note(web_arena *arena, uint32_t crc32c, uint64_t bytes, const char *md5)
{
    return web_format(arena, "%s,%" PRIu64 ",%s", web_crc_text(arena, crc32c), bytes, md5);
}

const char *blob_md5(web_arena *arena, const void *data, uint64_t bytes)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length;
    return EVP_Digest(data, bytes, digest, &length, EVP_md5(), NULL)
               ? web_base64(arena, digest, length)
               : "";
}

/* A header has it in quotes, and a listing without. */
static const char *version_in(web_arena *arena, const char *etag)
{
    etag += *etag == '"';
    return web_copy(arena, etag, strcspn(etag, "\""));
}

th_object blob_describe(web_arena *arena, const char *length, const char *etag, const char *md5,
                        const char *note)
{
    th_object object = {.size = sizeof object};
    web_parse_count(length, &object.bytes);
    web_set_version(&object, version_in(arena, etag));
    th_object noted = object;
    web_set_crc(&noted, web_copy(arena, note, strcspn(note, ",")));
    return web_equal(note, blob_checksum_note(arena, noted.crc32c, object.bytes, md5)) ? noted
                                                                                       : object;
}

th_status blob_stat(void *store, const th_request *request, th_object *object, th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(exchange_begin_blob(call, "HEAD", TH_NOT_FOUND, &operation));
    TH_TRY(exchange_run(call, &operation));
    const web_reply *reply = operation.reply;
    if (web_is_true(web_header_value(reply, "x-ms-meta-hdi_isfolder")))
        return th_fail(error, TH_NOT_FOUND, "is a folder, not an object");
    const char *length = web_header_value(reply, "content-length");
    if (!*length)
        return web_fail_foreign(call, reply, "the blob's length");
    *object = blob_describe(call->arena, length, web_header_value(reply, "etag"),
                            web_header_value(reply, "content-md5"),
                            web_header_value(reply, "x-ms-meta-" CHECKSUM_NAME));
    return web_arena_check(call->arena, error);
}

/* Most programs leave a blob with its MD5. */
static th_status verify(const web_call *call, const web_reply *reply, const void *data,
                        uint64_t bytes)
{
    const char *stored = web_header_value(reply, "x-ms-blob-content-md5");
    const char *found = *stored ? blob_md5(call->arena, data, bytes) : "";
    if (*found && !web_equal(found, stored))
        return th_fail(call->error, TH_DAMAGED, "is damaged: it does not match its Content-MD5");
    return TH_OK;
}

th_status blob_read(void *store, const th_request *request, const char *version, uint64_t offset,
                    uint64_t bytes, void *buffer, th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(exchange_begin_blob(call, "GET", TH_NOT_FOUND, &operation));
    web_add_header(
        &operation.request, "x-ms-range",
        web_format(call->arena, "bytes=%" PRIu64 "-%" PRIu64, offset, offset + bytes - 1));
    if (*version)
        exchange_require_version(call, &operation, version);
    th_status status = exchange_run(call, &operation);
    TH_TRY(status == TH_CONFLICT ? web_fail_changed(call) : status);
    TH_TRY(web_read_range(call, operation.reply, offset, bytes, buffer));
    return request->verify_whole ? verify(call, operation.reply, buffer, bytes) : TH_OK;
}

th_status blob_remove(void *store, const th_request *request, th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(exchange_begin_blob(call, "DELETE", TH_INVALID, &operation));
    th_status status = exchange_run(call, &operation);
    return status == TH_NOT_FOUND ? TH_OK : status;
}
