#include "exchange.h"

#include "credentials.h"

#include <string.h>

#define LONGEST_NAME 1024

th_status exchange_begin(const web_call *call, const char *method, exchange *operation)
{
    *operation = (exchange){.request = {.method = method}};
    TH_TRY(web_split_path(call, &operation->bucket, &operation->key));
    operation->objects =
        web_format(call->arena, "/storage/v1/b/%s/o", web_escape(call->arena, operation->bucket));
    return TH_OK;
}

th_status exchange_begin_object(const web_call *call, const char *method, th_status if_folder,
                                exchange *operation)
{
    TH_TRY(exchange_begin(call, method, operation));
    const char *key = operation->key;
    if (web_require_object_key(call, key) != TH_OK)
        return if_folder;
    if (strlen(key) > LONGEST_NAME || strpbrk(key, "\r\n") || web_equal(key, ".") ||
        web_equal(key, "..") || !*web_json_format(call->arena, "[s]", key))
        return th_fail(call->error, TH_INVALID,
                       "an object's name is at most %d bytes of UTF-8 on one line, and neither "
                       "\".\" nor \"..\"",
                       LONGEST_NAME);
    return TH_OK;
}

static th_status open_once(const web_call *call, exchange *operation,
                           const web_credentials *credentials)
{
    web_request request = operation->request;
    if (*credentials->token)
        web_add_header(&request, "authorization",
                       web_format(call->arena, "Bearer %s", credentials->token));
    web_add_header(&request, "x-goog-user-project",
                   web_either(web_option(store_of(call)->options, "project"), credentials->id));
    operation->source = credentials->source;
    return web_open(call, &request, &operation->reply);
}

th_status exchange_open(const web_call *call, exchange *operation, const char *target)
{
    gcs_store *store = store_of(call);
    web_credentials credentials;
    operation->request.url = web_format(call->arena, "%s%s", store->endpoint, target);
    TH_TRY(web_refresher_get(&store->refresher, call, &credentials));
    TH_TRY(open_once(call, operation, &credentials));
    if (web_status(operation->reply) == 401) {
        bool changed;
        TH_TRY(web_refresher_replace(&store->refresher, call, &credentials, &changed));
        if (changed)
            TH_TRY(open_once(call, operation, &credentials));
    }
    operation->document = NULL;
    if (!web_succeeded(operation->reply))
        operation->document = web_json_parse(call->arena, web_body(operation->reply));
    if (*exchange_message(operation))
        call->client->answered = true;
    return TH_OK;
}

th_status exchange_send(const web_call *call, exchange *operation, const char *target)
{
    TH_TRY(exchange_open(call, operation, target));
    if (web_succeeded(operation->reply)) {
        TH_TRY(web_collect(call, operation->reply));
        operation->document = web_json_parse(call->arena, web_body(operation->reply));
    }
    return web_arena_check(call->arena, call->error);
}

th_status exchange_expect(const web_call *call, const exchange *operation, const char *kind)
{
    if (!web_succeeded(operation->reply))
        return exchange_refuse(call, operation);
    if (!web_equal(web_json_text(operation->document, "kind"), kind))
        return web_fail_foreign(call, operation->reply, "Cloud Storage's JSON");
    call->client->answered = true;
    return TH_OK;
}

const char *exchange_message(const exchange *operation)
{
    return web_json_text(json_object_get(operation->document, "error"), "message");
}

bool exchange_is_damaged(const exchange *operation)
{
    return web_status(operation->reply) == 400 && strcasestr(exchange_message(operation), "crc32c");
}

th_status exchange_refuse(const web_call *call, const exchange *operation)
{
    const web_reply *reply = operation->reply;
    const char *message = exchange_message(operation);
    const char *section = call->client->section;
    const char *remedy = "";
    /* A bare 404 from a store that has answered before is a gateway's. */
    bool passing = web_status(reply) == 404 && !*message && call->client->answered;
    if (passing || web_status(reply) == 409 || exchange_is_damaged(operation))
        return th_fail(call->error, TH_RETRY, "%s", web_describe(call, reply, message));
    if (web_status(reply) == 404)
        return th_fail(call->error, TH_INVALID, "%s; check the bucket's name, and the endpoint",
                       web_describe(call, reply, message));
    if (strcasestr(message, "requester pays"))
        remedy = web_format(call->arena, "set project in %s", section);
    else if (strcasestr(message, "billing account"))
        remedy = "check the billing of the bucket's project";
    else if (strcasestr(message, "retention policy") || strstr(message, " hold and cannot"))
        remedy =
            "a run replaces and removes objects, so write to a bucket without retention or holds";
    else if (web_status(reply) == 401 && !strcasestr(message, "anonymous"))
        remedy = web_format(call->arena,
                            "the server does not accept %s; log in, or give other credentials",
                            operation->source);
    else if (web_classify(reply) == TH_DENIED && web_is_page(reply))
        remedy =
            web_format(call->arena, "check the endpoint in %s, and any proxy on the way", section);
    else if (web_status(reply) == 403 && web_equal(operation->source, INSTANCE_ACCOUNT) &&
             (strcasestr(message, "scope") || strstr(web_body(reply), "insufficientPermissions")))
        remedy = "the machine's access scopes forbid this, and by default allow only reading; stop "
                 "it, and run `gcloud compute instances set-service-account` with "
                 "--scopes=cloud-platform";
    else if (web_classify(reply) == TH_DENIED)
        remedy = web_format(call->arena, "check what the bucket allows to %s", operation->source);
    else if (web_classify(reply) == TH_FAILED && !*message)
        remedy = web_format(call->arena, "check the endpoint in %s", section);
    return web_fail(call, reply, message, remedy);
}
