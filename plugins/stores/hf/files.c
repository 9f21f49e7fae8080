#include "files.h"

#include "revision.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>

/* Leaves the file's URL at the Hub in `*url`. */
static th_status begin(const web_call *call, const char *method, exchange *operation,
                       const char **url)
{
    TH_TRY(revision_begin(call, method, operation));
    *url = web_format(call->arena, "%s/%s/resolve/%s/%s", store_of(call)->endpoint,
                      operation->address.repository, operation->commit,
                      web_escape_except(call->arena, operation->address.path, "/"));
    return web_require_object_key(call, operation->address.path);
}

static th_status refuse(const web_call *call, const exchange *operation)
{
    return exchange_lacks_entry(operation)
               ? th_fail(call->error, TH_NOT_FOUND, "no such file in the repository")
               : exchange_refuse(call, operation);
}

static const char *version_of(const web_call *call, const exchange *operation)
{
    const char *tag =
        web_either(operation->linked_version, web_header_value(operation->reply, "etag"));
    tag += web_starts_with(tag, "W/") ? 2 : 0;
    tag += *tag == '"';
    return web_copy(call->arena, tag, strcspn(tag, "\""));
}

static void keep_target(const web_call *call, const exchange *operation, const char *url,
                        const char *version)
{
    const char *reached = operation->request.url;
    web_targets_set(&store_of(call)->targets, call, version, reached == url ? "" : reached);
}

static th_status describe(const web_call *call, th_object *object)
{
    exchange operation;
    const char *url;
    TH_TRY(begin(call, "HEAD", &operation, &url));
    TH_TRY(exchange_open(call, &operation, url));
    const web_reply *reply = operation.reply;
    if (!web_succeeded(reply) && !web_is_redirect(reply))
        return refuse(call, &operation);
    web_set_version(object, version_of(call, &operation));
    const char *size = web_either(operation.linked_size, web_header_value(reply, "content-length"));
    if (!*object->version || !web_parse_count(size, &object->bytes))
        return web_fail_foreign(call, reply, "the file's hash and length");
    call->client->answered = true;
    keep_target(call, &operation, url, object->version);
    return web_arena_check(call->arena, call->error);
}

th_status file_stat(void *store, const th_request *request, th_object *object, th_error *error)
{
    WEB_CALL(call, store, request, error);
    return describe(call, object);
}

/* A mirror may tag a download otherwise than it describes the file, so a difference is checked. */
static th_status check_version(const web_call *call, const exchange *operation, const char *version)
{
    if (!*version || web_equal(version, version_of(call, operation)))
        return TH_OK;
    th_object present = {0};
    TH_TRY(describe(call, &present));
    return web_equal(version, present.version) ? TH_OK : web_fail_changed(call);
}

static th_status open_range(const web_call *call, exchange *operation, const char *url)
{
    TH_TRY(exchange_open(call, operation, url));
    const web_reply *reply = operation->reply;
    if (web_status(reply) == 416)
        return web_fail_changed(call);
    if (!web_succeeded(reply))
        return refuse(call, operation);
    if (!*web_header_value(reply, "etag") && web_status(reply) == 200 && web_is_page(reply) &&
        !web_names_page(operation->address.path))
        return web_fail_foreign(call, reply, "the file");
    return TH_OK;
}

/* Where the Hub last sent us for this file is asked first, until it fails: such a URL expires. */
static th_status receive(const web_call *call, const char *version, uint64_t offset, uint64_t bytes,
                         void *buffer)
{
    web_targets *targets = &store_of(call)->targets;
    exchange operation;
    const char *url;
    TH_TRY(begin(call, "GET", &operation, &url));
    web_add_range(call->arena, &operation.request, offset, bytes);
    const char *target = web_targets_get(targets, call, version);
    th_status status = *target ? open_range(call, &operation, target) : TH_NOT_FOUND;
    if (status != TH_OK) {
        web_targets_set(targets, call, version, "");
        if (status == TH_RETRY)
            return status;
        TH_TRY(open_range(call, &operation, url));
        TH_TRY(check_version(call, &operation, version));
        keep_target(call, &operation, url, version);
    }
    return web_read_range(call, operation.reply, offset, bytes, buffer);
}

static void free_digest(void *context)
{
    EVP_MD_CTX_free(context);
}

/* Git hashes a header and then the content. A version that is no hash proves nothing. */
static th_status verify(const web_call *call, const char *version, const void *data, uint64_t bytes)
{
    const bool is_git = strlen(version) == 40;
    if (!(is_git || strlen(version) == 64) || !web_consists_of(version, "0123456789abcdef"))
        return TH_OK;
    EVP_MD_CTX *context = web_own(call->arena, EVP_MD_CTX_new(), free_digest);
    const char *header = web_format(call->arena, "blob %" PRIu64, bytes);
    TH_TRY(web_arena_check(call->arena, call->error));
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length;
    if (!EVP_DigestInit(context, is_git ? EVP_sha1() : EVP_sha256()) ||
        !EVP_DigestUpdate(context, header, is_git ? strlen(header) + 1 : 0) ||
        !EVP_DigestUpdate(context, data, bytes) || !EVP_DigestFinal(context, digest, &length))
        return th_fail(call->error, TH_FAILED, "OpenSSL cannot compute the file's hash");
    if (!web_equal(web_hex(call->arena, digest, length), version))
        return th_fail(call->error, TH_DAMAGED, "is damaged: it does not match the Hub's hash");
    return TH_OK;
}

th_status file_read(void *store, const th_request *request, const char *version, uint64_t offset,
                    uint64_t bytes, void *buffer, th_error *error)
{
    WEB_CALL(call, store, request, error);
    TH_TRY(receive(call, version, offset, bytes, buffer));
    return request->verify_whole ? verify(call, version, buffer, bytes) : TH_OK;
}
