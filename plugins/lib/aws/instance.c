#include "instance.h"

#include "web/json.h"
#include "web/machine.h"

#include <stdlib.h>

#define SOURCE "the instance's role"
#define HOP_LIMIT_REMEDY                                                                           \
    "in a container, the instance's hop limit must be 2: `aws ec2 "                                \
    "modify-instance-metadata-options --http-put-response-hop-limit 2`"

bool aws_take_keys(const web_call *call, const char *text, web_credentials *fresh)
{
    const json_t *document = web_json_parse(call->arena, text);
    fresh->id = web_json_text(document, "AccessKeyId");
    fresh->secret = web_json_text(document, "SecretAccessKey");
    fresh->token =
        web_either(web_json_text(document, "Token"), web_json_text(document, "SessionToken"));
    fresh->expires = web_parse_time(web_json_text(document, "Expiration"));
    return *fresh->id && *fresh->secret;
}

static th_status fetch(const web_call *call, web_request request, const char *source,
                       web_reply **reply)
{
    request.local = true;
    th_status status = web_fetch(call, &request, reply);
    return status == TH_OK ? TH_OK
                           : th_fail(call->error, status, "no credentials from %s: %s", source,
                                     call->error->message);
}

static th_status take_text(const web_call *call, const web_reply *reply, const char *source,
                           const char **text)
{
    *text = web_trim(call->arena, web_body(reply), web_body_bytes(reply));
    if (!web_succeeded(reply) || web_is_page(reply))
        return web_fail_credentials(call, reply, source, "");
    return TH_OK;
}

th_status aws_ask_machine(const web_call *call, web_request request, const char *source,
                          const char **text)
{
    web_reply *reply;
    TH_TRY(fetch(call, request, source, &reply));
    return take_text(call, reply, source, text);
}

bool aws_is_on_instance(web_arena *arena)
{
    return !web_is_true(web_variable(AWS_METADATA_DISABLED)) &&
           web_machine_cloud(arena) == WEB_CLOUD_EC2;
}

/* The token's reply alone has a hop limit, so a container may wait for it in vain. */
th_status aws_instance_log_in(const web_call *call, aws_instance *service)
{
    service->token = "";
    if (!*service->token_url)
        return TH_OK;
    double seconds = strtod(web_variable("AWS_METADATA_SERVICE_TIMEOUT"), NULL);
    th_request brief = {.size = sizeof brief, .timeout = seconds > 0 ? seconds : 1};
    const web_call hurried = {call->client, &brief, call->error, call->arena};
    web_request request = {.method = "PUT", .url = service->token_url};
    web_add_header(&request, "x-aws-ec2-metadata-token-ttl-seconds", "300");
    web_reply *reply;
    th_status status = fetch(&hurried, request, SOURCE, &reply);
    service->token_is_lost = status == TH_RETRY;
    if (service->token_is_lost && service->needs_token)
        return th_fail(call->error, status, "%s; " HOP_LIMIT_REMEDY, call->error->message);
    if (status != TH_OK)
        return service->token_is_lost ? TH_OK : status;
    service->answered = true;
    if (web_status(reply) >= 403 && web_status(reply) <= 405 && !service->needs_token)
        return TH_OK;
    TH_TRY(take_text(call, reply, SOURCE, &service->token));
    web_hide(call, service->token);
    return TH_OK;
}

th_status aws_instance_get(const web_call *call, aws_instance *service, const char *url,
                           const char **text)
{
    web_request request = {.method = "GET", .url = url};
    web_add_header(&request, "x-aws-ec2-metadata-token", service->token);
    web_reply *reply;
    TH_TRY(fetch(call, request, SOURCE, &reply));
    service->answered = true;
    if (web_status(reply) == 401 && service->token_is_lost)
        return th_fail(call->error, call->client->answered ? TH_RETRY : TH_DENIED,
                       "no credentials from " SOURCE ": the metadata service wants a token, and "
                       "none arrives; " HOP_LIMIT_REMEDY);
    if (web_status(reply) == 404)
        return th_fail(call->error, TH_DENIED, "no credentials: this instance has no role");
    return take_text(call, reply, SOURCE, text);
}

th_status aws_instance_role(const web_call *call, aws_instance *service, const char *roles_url,
                            web_credentials *fresh)
{
    const char *name, *text;
    TH_TRY(aws_instance_get(call, service, roles_url, &name));
    const char *url =
        web_format(call->arena, "%s%s%s", roles_url, web_ends_with(roles_url, "/") ? "" : "/",
                   web_escape_except(call->arena, name, "+=,@"));
    TH_TRY(aws_instance_get(call, service, url, &text));
    fresh->source = SOURCE;
    if (!aws_take_keys(call, text, fresh))
        return th_fail(call->error, TH_DENIED, "the answer of " SOURCE " holds no keys");
    return TH_OK;
}
