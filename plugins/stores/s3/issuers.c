#include "issuers.h"

#include "aws/signature.h"
#include "store.h"
#include "web/command.h"
#include "web/json.h"
#include "xml/xml.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define RELATIVE_URI "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"
#define FULL_URI "AWS_CONTAINER_CREDENTIALS_FULL_URI"
#define METADATA_ENDPOINT "AWS_EC2_METADATA_SERVICE_ENDPOINT"
#define ECS_HOST "169.254.170.2"

static bool take_json(const web_call *call, const char *text, web_credentials *fresh)
{
    const json_t *document = web_json_parse(call->arena, text);
    fresh->id = web_json_text(document, "AccessKeyId");
    fresh->secret = web_json_text(document, "SecretAccessKey");
    fresh->token =
        web_either(web_json_text(document, "Token"), web_json_text(document, "SessionToken"));
    fresh->expires = web_parse_time(web_json_text(document, "Expiration"));
    return *fresh->id && *fresh->secret;
}

static const char *add_field(web_arena *arena, const char *form, const char *name,
                             const char *value)
{
    return *value ? web_format(arena, "%s&%s=%s", form, name, web_escape(arena, value)) : form;
}

static th_status fail_sts(const web_call *call, const web_reply *reply, const char *source)
{
    static const char *const passing[] = {"Throttling", "IDPCommunicationError", NULL};
    const xml_node *error =
        xml_child(xml_parse(call->arena, web_body(reply), "ErrorResponse"), "Error");
    const char *code = xml_text(error, "Code");
    const char *detail =
        error ? web_format(call->arena, "%s: %s", code, xml_text(error, "Message")) : "";
    th_status status = web_fail_credentials(call, reply, source, detail);
    return web_is_one_of(code, passing) ? TH_RETRY : status;
}

/* Signs with `credentials`, unless they are anonymous, and replaces them. */
static th_status ask_sts(const web_call *call, const char *action, const role *wanted,
                         const char *identity_token, web_credentials *credentials)
{
    const s3_store *store = store_of(call);
    web_arena *arena = call->arena;
    const char *form = web_format(arena, "Action=%s&Version=2011-06-15", action);
    form = add_field(arena, form, "RoleArn", wanted->arn);
    form = add_field(arena, form, "RoleSessionName", web_either(wanted->session_name, "trainhost"));
    form = add_field(arena, form, "ExternalId", wanted->external_id);
    form = add_field(arena, form, "DurationSeconds", wanted->seconds);
    form = add_field(arena, form, "WebIdentityToken", identity_token);
    web_request request = {.method = "POST", .url = web_format(arena, "%s/", store->sts_endpoint)};
    web_set_body(&request, "application/x-www-form-urlencoded", form);
    aws_sign(arena, &request, credentials, store->region, "sts");
    web_reply *reply;
    TH_TRY(web_fetch(call, &request, &reply));

    const xml_node *root =
        xml_parse(arena, web_body(reply), web_format(arena, "%sResponse", action));
    const xml_node *issued =
        xml_child(xml_child(root, web_format(arena, "%sResult", action)), "Credentials");
    *credentials = (web_credentials){.id = xml_text(issued, "AccessKeyId"),
                                     .secret = xml_text(issued, "SecretAccessKey"),
                                     .token = xml_text(issued, "SessionToken"),
                                     .source = web_format(arena, "the role %s", wanted->arn),
                                     .expires = web_parse_time(xml_text(issued, "Expiration"))};
    return *credentials->id ? TH_OK : fail_sts(call, reply, credentials->source);
}

th_status issuer_assume_role(const web_call *call, const role *wanted, web_credentials *credentials)
{
    web_hide(call, credentials->secret);
    web_hide(call, credentials->token);
    return ask_sts(call, "AssumeRole", wanted, "", credentials);
}

th_status issuer_web_identity(const web_call *call, const role *wanted, const char *token_file,
                              web_credentials *fresh)
{
    const char *token;
    TH_TRY(web_read_file(call->arena, token_file, &token, call->error));
    web_hide(call, token);
    return ask_sts(call, "AssumeRoleWithWebIdentity", wanted, token, fresh);
}

/* Sets `text` to the body of a 2xx. */
static th_status ask_machine(const web_call *call, web_request *request, const char *source,
                             const char **text)
{
    web_reply *reply;
    request->local = true;
    th_status status = web_fetch(call, request, &reply);
    if (status != TH_OK)
        return th_fail(call->error, status, "no credentials from %s: %s", source,
                       call->error->message);
    *text = web_trim(call->arena, web_body(reply), web_body_bytes(reply));
    if (!web_succeeded(reply) || web_is_page(reply))
        return web_fail_credentials(call, reply, source, "");
    return TH_OK;
}

static th_status ask_machine_for_keys(const web_call *call, web_request *request,
                                      web_credentials *fresh)
{
    const char *text;
    TH_TRY(ask_machine(call, request, fresh->source, &text));
    if (!take_json(call, text, fresh))
        return th_fail(call->error, TH_DENIED, "the answer of %s holds no keys", fresh->source);
    return TH_OK;
}

bool issuer_has_container(void)
{
    return *web_variable(RELATIVE_URI) || *web_variable(FULL_URI);
}

/* Credentials may travel in the clear only within this machine. */
static bool is_safe_container_url(web_arena *arena, const char *url)
{
    static const char *const agents[] = {ECS_HOST,    "169.254.170.23", "[fd00:ec2::23]",
                                         "localhost", "[::1]",          NULL};
    const char *host = web_url_part(arena, url, CURLUPART_HOST);
    unsigned char address[4];
    return web_starts_with(url, "https://") || web_is_one_of(host, agents) ||
           (inet_pton(AF_INET, host, address) == 1 && address[0] == 127);
}

th_status issuer_container(const web_call *call, web_credentials *fresh)
{
    const char *path = web_variable(RELATIVE_URI);
    web_request request = {.method = "GET", .url = web_variable(FULL_URI)};
    if (*path)
        request.url = web_format(call->arena, "http://" ECS_HOST "%s", path);
    if (!is_safe_container_url(call->arena, request.url))
        return th_fail(call->error, TH_INVALID,
                       FULL_URI " must be an https:// URL, or name this machine or its container "
                                "agent");
    const char *token = web_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    const char *token_file = web_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    if (*token_file)
        TH_TRY(web_read_file(call->arena, token_file, &token, call->error));
    web_hide(call, token);
    web_add_header(&request, "authorization", token);
    fresh->source = "the container's role";
    return ask_machine_for_keys(call, &request, fresh);
}

th_status issuer_instance(const web_call *call, web_credentials *fresh)
{
    web_arena *arena = call->arena;
    if (strcasecmp(web_variable("AWS_EC2_METADATA_DISABLED"), "true") == 0)
        return th_fail(call->error, TH_DENIED,
                       "%s has credentials = instance, but AWS_EC2_METADATA_DISABLED is true",
                       call->client->section);
    const char *endpoint = web_either(web_variable(METADATA_ENDPOINT), "http://169.254.169.254");
    TH_TRY(web_check_endpoint(arena, METADATA_ENDPOINT, &endpoint, call->error));
    fresh->source = "the instance's role";

    const char *token;
    web_request log_in = {.method = "PUT",
                          .url = web_format(arena, "%s/latest/api/token", endpoint)};
    web_add_header(&log_in, "x-aws-ec2-metadata-token-ttl-seconds", "300");
    TH_TRY(ask_machine(call, &log_in, fresh->source, &token));
    web_hide(call, token);

    const char *name;
    web_request request = {
        .method = "GET",
        .url = web_format(arena, "%s/latest/meta-data/iam/security-credentials/", endpoint)};
    web_add_header(&request, "x-aws-ec2-metadata-token", token);
    TH_TRY(ask_machine(call, &request, fresh->source, &name));
    request.url = web_format(arena, "%s%s", request.url, web_escape_except(arena, name, "+=,@"));
    return ask_machine_for_keys(call, &request, fresh);
}

th_status issuer_process(const web_call *call, const char *command, web_credentials *fresh)
{
    const char *output;
    fresh->source = "the profile's credential_process";
    th_status status =
        web_run_command(call, (const char *[]){"/bin/sh", "-c", command, NULL}, &output);
    if (status != TH_OK)
        return th_fail(call->error, status, "%s %s", fresh->source, call->error->message);
    if (!take_json(call, output, fresh))
        return th_fail(call->error, TH_DENIED,
                       "%s printed no JSON with AccessKeyId and SecretAccessKey", fresh->source);
    return TH_OK;
}
