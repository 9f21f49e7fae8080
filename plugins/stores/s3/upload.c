#include "upload.h"

#include "commit.h"
#include "objects.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#define MD5_BYTES 16

/* Its own thread writes it. */
typedef struct stored_part {
    char *element;                /* <Part> */
    unsigned char md5[MD5_BYTES]; /* its ETag, where that is one */
} stored_part;

typedef struct multipart {
    s3_store *store;
    char *id;
    bool has_crc;
    bool completion_sent;
    bool complete;
    uint32_t part_count;
    stored_part parts[];
} multipart;

th_status upload_begin(void *store, const th_request *request, const th_write *write, void **begun,
                       th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(object_begin_change(call, "POST", &operation));
    operation.query = "uploads=";
    operation.expects = "InitiateMultipartUploadResult";
    exchange_add_encryption(call, &operation);
    exchange_offer(&operation, FEATURE_UPLOAD_CRC, "x-amz-checksum-algorithm", "CRC32C");
    exchange_offer(&operation, FEATURE_UPLOAD_CRC, "x-amz-checksum-type", "FULL_OBJECT");
    TH_TRY(exchange_run(call, &operation));
    if (*web_header_value(operation.reply, "x-amz-checksum-algorithm"))
        store_of(call)->features.proven |= FEATURE_UPLOAD_CRC;
    const char *id = xml_text(operation.document, "UploadId");
    if (!*id)
        return web_fail_foreign(call, operation.reply, "an upload's id");

    uint32_t count = (write->bytes + write->part_bytes - 1) / write->part_bytes;
    multipart *upload = calloc(1, sizeof *upload + count * sizeof *upload->parts);
    char *id_copy = upload ? strdup(id) : NULL;
    if (!id_copy) {
        free(upload);
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    }
    *upload = (multipart){.store = store,
                          .id = id_copy,
                          .has_crc = !(operation.left_out & FEATURE_UPLOAD_CRC),
                          .part_count = count};
    *begun = upload;
    return TH_OK;
}

/* A server may begin an upload with a checksum, and refuse that only later. The host then begins
 * again. */
static th_status judge(multipart *upload, const exchange *operation, th_status status)
{
    if (status == TH_OK || !upload->has_crc || !exchange_is_unsupported(operation))
        return status;
    upload->store->features.refused |= FEATURE_UPLOAD_CRC;
    return TH_NOT_FOUND;
}

static void take_md5(const char *etag, unsigned char *md5)
{
    etag += *etag == '"';
    if (strspn(etag, "0123456789abcdef") == (size_t)2 * MD5_BYTES)
        for (size_t i = 0; i < MD5_BYTES; i++)
            md5[i] = (unsigned char)strtoul((char[]){etag[2 * i], etag[2 * i + 1], 0}, NULL, 16);
}

th_status upload_part(void *instance, const th_request *request, uint32_t index, const void *data,
                      uint64_t bytes, th_error *error)
{
    multipart *upload = instance;
    WEB_CALL(call, &upload->store->client, request, error);
    web_arena *arena = call->arena;
    const char *number = web_format(arena, "%" PRIu32, index + 1);
    const char *crc_element = "";
    exchange operation;
    TH_TRY(object_begin_change(call, "PUT", &operation));
    exchange_add_parameter(call, &operation, "partNumber", number);
    exchange_add_parameter(call, &operation, "uploadId", upload->id);
    operation.request.body[0] = (web_bytes){data, bytes};
    if (upload->has_crc) {
        operation.crc_feature = FEATURE_UPLOAD_CRC;
        const char *crc = web_crc_text(arena, call->client->host->crc32c(0, data, bytes));
        web_add_header(&operation.request, "x-amz-checksum-crc32c", crc);
        crc_element = web_format(arena, "<ChecksumCRC32C>%s</ChecksumCRC32C>", crc);
    }
    TH_TRY(judge(upload, &operation, exchange_run(call, &operation)));

    const char *etag = web_header_value(operation.reply, "etag");
    take_md5(etag, upload->parts[index].md5);
    const char *element =
        web_format(arena, "<Part><PartNumber>%s</PartNumber><ETag>%s</ETag>%s</Part>", number,
                   xml_escape(arena, etag), crc_element);
    TH_TRY(web_arena_check(arena, error));
    web_disown(arena, element);
    free(upload->parts[index].element);
    upload->parts[index].element = (char *)element;
    return TH_OK;
}

static const char *list_parts(web_arena *arena, const multipart *upload)
{
    size_t bytes = 1;
    for (uint32_t i = 0; i < upload->part_count; i++)
        bytes += strlen(upload->parts[i].element);
    char *parts = web_allocate(arena, bytes);
    if (!parts)
        return "";
    char *end = parts;
    for (uint32_t i = 0; i < upload->part_count; i++)
        end = stpcpy(end, upload->parts[i].element);
    return web_format(arena,
                      "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">"
                      "%s</CompleteMultipartUpload>",
                      parts);
}

static th_status complete(const web_call *call, multipart *upload, const th_write *write)
{
    exchange operation;
    TH_TRY(object_begin_change(call, "POST", &operation));
    exchange_add_parameter(call, &operation, "uploadId", upload->id);
    operation.expects = "CompleteMultipartUploadResult";
    web_set_body(&operation.request, "application/xml", list_parts(call->arena, upload));
    if (upload->has_crc) {
        web_add_header(&operation.request, "x-amz-checksum-type", "FULL_OBJECT");
        web_add_header(&operation.request, "x-amz-checksum-crc32c",
                       web_crc_text(call->arena, write->crc32c));
    }
    th_status status = judge(upload, &operation, commit_upload(call, &operation, write));
    /* After this race S3 wants the whole upload again. */
    return web_equal(operation.code, "ConditionalRequestConflict") ? TH_NOT_FOUND : status;
}

/* The ETag that most servers give the finished object: the MD5 of its parts' MD5s. */
static const char *usual_version(web_arena *arena, const multipart *upload)
{
    unsigned char digest[MD5_BYTES] = {0};
    unsigned char(*all)[MD5_BYTES] = web_allocate(arena, upload->part_count * sizeof *all);
    for (uint32_t i = 0; all && i < upload->part_count; i++)
        memcpy(all[i], upload->parts[i].md5, MD5_BYTES);
    if (all)
        EVP_Digest(all, upload->part_count * sizeof *all, digest, NULL, EVP_md5(), NULL);
    return web_format(arena, "\"%s-%" PRIu32 "\"", web_hex(arena, digest, sizeof digest),
                      upload->part_count);
}

/* Once a completion has taken effect, its repetition is refused. Gives TH_OK if the object is the
 * one that we uploaded, and otherwise `refusal`, whose message the call holds. */
static th_status check_earlier_completion(const web_call *call, const multipart *upload,
                                          const th_write *write, th_status refusal)
{
    th_object object;
    th_error error;
    th_status status = object_stat(call->client, call->request, &object, &error);
    if (status == TH_RETRY)
        return th_fail(call->error, TH_RETRY, "%s", error.message);
    bool ours = status == TH_OK && object.bytes == write->bytes &&
                (object.flags & TH_OBJECT_HAS_CRC32C
                     ? object.crc32c == write->crc32c
                     : web_equal(object.version, usual_version(call->arena, upload)));
    return ours ? TH_OK : refusal;
}

th_status upload_finish(void *instance, const th_request *request, const th_write *write,
                        th_error *error)
{
    multipart *upload = instance;
    WEB_CALL(call, &upload->store->client, request, error);
    th_status status = complete(call, upload, write);
    upload->complete |= status == TH_OK;
    if (upload->completion_sent && (status == TH_NOT_FOUND || status == TH_CONFLICT))
        status = check_earlier_completion(call, upload, write, status);
    upload->completion_sent = true;
    return status;
}

th_status upload_abort(const web_call *call, const char *key, const char *id)
{
    exchange operation;
    TH_TRY(exchange_begin(call, "DELETE", &operation));
    operation.key = key;
    /* Without an id this would remove the object, and without a key the bucket. */
    if (!*key || !*id)
        return th_fail(call->error, TH_RETRY, "the server names an upload without a key or an id");
    exchange_add_parameter(call, &operation, "uploadId", id);
    return exchange_run(call, &operation);
}

void upload_close(void *instance, const th_request *request)
{
    multipart *upload = instance;
    th_error ignored; /* a later sweep finds what stays open */
    WEB_CALL(call, &upload->store->client, request, &ignored);
    const char *bucket;
    const char *key;
    if (!upload->complete && web_split_path(call, &bucket, &key) == TH_OK)
        upload_abort(call, key, upload->id);
    for (uint32_t i = 0; i < upload->part_count; i++)
        free(upload->parts[i].element);
    free(upload->id);
    free(upload);
}
