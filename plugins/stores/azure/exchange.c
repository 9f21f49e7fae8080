#include "exchange.h"

#include "credentials.h"
#include "refusal.h"
#include "signature.h"

#include <string.h>
#include <time.h>

#define SERVICE_VERSION "2021-08-06"

th_status exchange_begin(const web_call *call, const char *method, exchange *operation)
{
    *operation =
        (exchange){.request = {.method = method}, .query = "", .signed_query = "", .code = ""};
    const char *path = call->request->path;
    if (strcspn(path, "@.:") < strcspn(path, "/"))
        return th_fail(
            call->error, TH_INVALID,
            "write az://CONTAINER/KEY, and name the account in %s or AZURE_STORAGE_ACCOUNT",
            call->client->section);
    return web_split_path(call, &operation->container, &operation->key);
}

th_status exchange_begin_blob(const web_call *call, const char *method, th_status if_folder,
                              exchange *operation)
{
    TH_TRY(exchange_begin(call, method, operation));
    if (web_require_object_key(call, operation->key) != TH_OK)
        return if_folder;
    return web_refuse_dot_segments(call->arena, operation->key, call->error);
}

void exchange_add_parameter(const web_call *call, exchange *operation, const char *name,
                            const char *value)
{
    if (!*value)
        return;
    operation->query =
        web_format(call->arena, "%s%s%s=%s", operation->query, *operation->query ? "&" : "", name,
                   web_escape(call->arena, value));
    operation->signed_query =
        web_format(call->arena, "%s\n%s:%s", operation->signed_query, name, value);
}

void exchange_require_version(const web_call *call, exchange *operation, const char *version)
{
    web_add_header(&operation->request, "if-match", web_format(call->arena, "\"%s\"", version));
}

static const char *date_now(web_arena *arena)
{
    char text[40];
    struct tm parts;
    strftime(text, sizeof text, "%a, %d %b %Y %H:%M:%S GMT",
             gmtime_r(&(time_t){time(NULL)}, &parts));
    return web_format(arena, "%s", text);
}

static th_status open_once(const web_call *call, exchange *operation)
{
    web_arena *arena = call->arena;
    const web_credentials *credentials = &operation->credentials;
    const char *sas = web_equal(credentials->id, CREDENTIALS_SAS) ? credentials->secret : "";
    const char *query =
        web_format(arena, "%s%s%s", operation->query, *operation->query && *sas ? "&" : "", sas);
    web_request request = operation->request;
    request.url =
        web_format(arena, "%s/%s%s%s%s%s", store_of(call)->account.endpoint, operation->container,
                   *operation->key ? "/" : "", web_escape_except(arena, operation->key, "/"),
                   *query ? "?" : "", query);
    web_add_header(&request, "x-ms-date", date_now(arena));
    web_add_header(&request, "x-ms-version", SERVICE_VERSION);
    if (web_equal(credentials->id, CREDENTIALS_KEY))
        TH_TRY(signature_add(call, &request, operation->signed_query, credentials));
    else if (*credentials->token)
        web_add_header(&request, "authorization",
                       web_format(arena, "Bearer %s", credentials->token));
    return web_open(call, &request, &operation->reply);
}

th_status exchange_run(const web_call *call, exchange *operation)
{
    web_refresher *refresher = &store_of(call)->refresher;
    TH_TRY(web_refresher_get(refresher, call, &operation->credentials));
    TH_TRY(open_once(call, operation));
    bool changed = false;
    if (web_status(operation->reply) == 401)
        TH_TRY(web_refresher_replace(refresher, call, &operation->credentials, &changed));
    if (changed)
        TH_TRY(open_once(call, operation));

    const web_reply *reply = operation->reply;
    const bool is_own = *web_header_value(reply, "x-ms-request-id");
    if (is_own)
        call->client->answered = true;
    operation->code = web_header_value(reply, "x-ms-error-code");
    if (!web_succeeded(reply))
        return refusal_explain(call, operation);
    return is_own ? TH_OK : web_fail_foreign(call, reply, "the Blob service's answer");
}
