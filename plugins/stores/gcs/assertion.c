#include "assertion.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>
#include <time.h>

#define LIFE_SECONDS 3600

static const char *base64url(web_arena *arena, const void *data, size_t bytes)
{
    const char *text = web_base64(arena, data, bytes);
    size_t length = strcspn(text, "=");
    char *safe = web_allocate(arena, length + 1);
    if (!safe)
        return "";
    for (size_t i = 0; i < length; i++)
        safe[i] = text[i] == '+' ? '-' : text[i] == '/' ? '_' : text[i];
    return safe;
}

/* RS256; "" where `pem` holds no RSA key. */
static const char *sign(web_arena *arena, const char *pem, const char *text)
{
    unsigned char signature[1024];
    size_t bytes = sizeof signature;
    BIO *input = BIO_new_mem_buf(pem, -1);
    /* Without a passphrase OpenSSL would ask for one at the terminal. */
    EVP_PKEY *key = input ? PEM_read_bio_PrivateKey(input, NULL, NULL, "") : NULL;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool done =
        key && context && EVP_PKEY_base_id(key) == EVP_PKEY_RSA &&
        EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
        EVP_DigestSign(context, signature, &bytes, (const unsigned char *)text, strlen(text)) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    BIO_free(input);
    ERR_clear_error();
    return done ? base64url(arena, signature, bytes) : "";
}

th_status assertion_make(const web_call *call, const char *path, const json_t *account,
                         const char *scope, const char **assertion)
{
    web_arena *arena = call->arena;
    json_int_t now = time(NULL);
    const char *header = web_json_format(arena, "{ss ss ss}", "alg", "RS256", "typ", "JWT", "kid",
                                         web_json_text(account, "private_key_id"));
    const char *claims = web_json_format(
        arena, "{ss ss ss sI sI}", "iss", web_json_text(account, "client_email"), "scope", scope,
        "aud", GOOGLE_TOKEN_URL, "iat", now, "exp", now + LIFE_SECONDS);
    const char *content = web_format(arena, "%s.%s", base64url(arena, header, strlen(header)),
                                     base64url(arena, claims, strlen(claims)));
    const char *signature = sign(arena, web_json_text(account, "private_key"), content);
    *assertion = web_format(arena, "%s.%s", content, signature);
    TH_TRY(web_arena_check(arena, call->error));
    if (!*signature)
        return th_fail(call->error, TH_INVALID,
                       "the private_key in %s is not an RSA key; download the file again", path);
    call->client->host->hide(signature);
    return TH_OK;
}
