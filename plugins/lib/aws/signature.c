#include "signature.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DIGEST_BYTES 32

static const char *hash(web_arena *arena, const void *data, uint64_t bytes)
{
    unsigned char digest[DIGEST_BYTES] = {0};
    if (!EVP_Digest(data, bytes, digest, NULL, EVP_sha256(), NULL))
        arena->failed = true;
    return web_hex(arena, digest, sizeof digest);
}

/* Each text is authenticated with the result for the one before as the key. */
static const char *chain(web_arena *arena, const char *secret, const char *const *texts)
{
    unsigned char digests[2][DIGEST_BYTES] = {0};
    const void *key = secret;
    size_t key_bytes = strlen(secret);
    for (size_t i = 0; texts[i]; i++) {
        if (!HMAC(EVP_sha256(), key, (int)key_bytes, (const unsigned char *)texts[i],
                  strlen(texts[i]), digests[i % 2], NULL))
            arena->failed = true;
        key = digests[i % 2];
        key_bytes = DIGEST_BYTES;
    }
    return web_hex(arena, key, key_bytes);
}

/* Only S3 wants it in a header too. */
static const char *hash_body(web_arena *arena, web_request *request, const char *service)
{
    for (uint32_t i = 0; i < request->header_count; i++)
        if (web_equal(request->headers[i].name, AWS_BODY_HASH))
            return request->headers[i].value;
    const char *body_hash = hash(arena, request->body[0].data, request->body[0].bytes);
    web_add_header(request, AWS_BODY_HASH, web_equal(service, "s3") ? body_hash : "");
    return body_hash;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const web_header *)a)->name, ((const web_header *)b)->name);
}

/* Adds the headers that the signature covers, and sets `names` to the list of them all. */
static const char *canonical_request(web_arena *arena, web_request *request, const char *body_hash,
                                     const char **names)
{
    const char *host = strstr(request->url, "://") + 3;
    const char *path = host + strcspn(host, "/?");
    size_t path_length = strcspn(path, "?");
    const char *query = path + path_length + (path[path_length] == '?');
    web_add_header(request, "host", web_copy(arena, host, path - host));
    qsort(request->headers, request->header_count, sizeof *request->headers, by_name);

    const char *lines = "";
    *names = "";
    for (uint32_t i = 0; i < request->header_count; i++) {
        const web_header *header = &request->headers[i];
        lines = web_format(arena, "%s%s:%s\n", lines, header->name, header->value);
        *names = web_format(arena, "%s%s%s", *names, i ? ";" : "", header->name);
    }
    return web_format(arena, "%s\n%s\n%s\n%s\n%s\n%s", request->method,
                      web_either(web_copy(arena, path, path_length), "/"), query, lines, *names,
                      body_hash);
}

void aws_sign(web_arena *arena, web_request *request, const web_credentials *credentials,
              const char *region, const char *service)
{
    if (!*credentials->id || arena->failed)
        return;
    char stamp[sizeof "20240101T000000Z"];
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ",
             gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    web_add_header(request, "x-amz-date", web_format(arena, "%s", stamp));
    web_add_header(request, "x-amz-security-token", credentials->token);

    const char *names;
    const char *canonical =
        canonical_request(arena, request, hash_body(arena, request, service), &names);
    const char *day = web_copy(arena, stamp, strlen("20240101"));
    const char *scope = web_format(arena, "%s/%s/%s/aws4_request", day, region, service);
    const char *text = web_format(arena, ALGORITHM "\n%s\n%s\n%s", stamp, scope,
                                  hash(arena, canonical, strlen(canonical)));
    const char *signature =
        chain(arena, web_format(arena, "AWS4%s", credentials->secret),
              (const char *[]){day, region, service, "aws4_request", text, NULL});
    web_add_header(request, "authorization",
                   web_format(arena, ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                              credentials->id, scope, names, signature));
}
