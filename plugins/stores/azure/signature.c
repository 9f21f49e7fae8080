#include "signature.h"

#include <inttypes.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>

static const char *const standard_headers[] = {"content-encoding",
                                               "content-language",
                                               "content-length",
                                               "content-md5",
                                               "content-type",
                                               "date",
                                               "if-modified-since",
                                               "if-match",
                                               "if-none-match",
                                               "if-unmodified-since",
                                               "range"};

static const char *header_value(web_arena *arena, const web_request *request, const char *name)
{
    if (web_equal(name, "content-length") && request->body[0].bytes)
        return web_format(arena, "%" PRIu64, request->body[0].bytes);
    for (uint32_t i = 0; i < request->header_count; i++)
        if (web_equal(request->headers[i].name, name))
            return request->headers[i].value;
    return "";
}

/* The service's order differs from this only where two names first differ at a '-' or a '_', and
 * none of ours do. */
static int compare_headers(const void *a, const void *b)
{
    return strcmp(((const web_header *)a)->name, ((const web_header *)b)->name);
}

static const char *text_to_sign(web_arena *arena, web_request *request, const char *account,
                                const char *query)
{
    const char *text = request->method;
    for (size_t i = 0; i < TH_COUNT(standard_headers); i++)
        text = web_format(arena, "%s\n%s", text, header_value(arena, request, standard_headers[i]));
    qsort(request->headers, request->header_count, sizeof *request->headers, compare_headers);
    for (const web_header *each = request->headers; each < request->headers + request->header_count;
         each++)
        if (web_starts_with(each->name, "x-ms-"))
            text = web_format(arena, "%s\n%s:%s", text, each->name, each->value);
    return web_format(arena, "%s\n/%s%s%s", text, account,
                      web_url_part(arena, request->url, CURLUPART_PATH), query);
}

th_status signature_add(const web_call *call, web_request *request, const char *query,
                        const web_credentials *credentials)
{
    web_arena *arena = call->arena;
    const char *account = store_of(call)->account.name, *secret = credentials->secret;
    const char *text = text_to_sign(arena, request, account, query);
    unsigned char *key = web_allocate(arena, strlen(secret) + 3);
    TH_TRY(web_arena_check(arena, call->error));
    int key_bytes = EVP_DecodeBlock(key, (const unsigned char *)secret, (int)strlen(secret));
    key_bytes -= web_ends_with(secret, "=") + web_ends_with(secret, "==");
    if (key_bytes <= 0)
        return th_fail(call->error, TH_INVALID,
                       "%s is not base64; copy the account's access key again",
                       credentials->source);
    unsigned char mac[EVP_MAX_MD_SIZE];
    unsigned mac_bytes;
    if (!HMAC(EVP_sha256(), key, key_bytes, (const unsigned char *)text, strlen(text), mac,
              &mac_bytes))
        return th_fail(call->error, TH_FAILED, "OpenSSL cannot sign the request");
    web_add_header(
        request, "authorization",
        web_format(arena, "SharedKey %s:%s", account, web_base64(arena, mac, mac_bytes)));
    return TH_OK;
}
