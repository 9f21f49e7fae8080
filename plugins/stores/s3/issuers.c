#include "issuers.h"

#include "aws/instance.h"
#include "aws/signature.h"
#include "store.h"
#include "web/command.h"
#include "xml/xml.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#define RELATIVE_URI "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"
#define FULL_URI "AWS_CONTAINER_CREDENTIALS_FULL_URI"
#define METADATA_ENDPOINT "AWS_EC2_METADATA_SERVICE_ENDPOINT"
#define ECS_HOST "169.254.170.2"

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
    web_request request = {.method = "POST",
                           .url = web_format(arena, "%s/", store->settings.sts_endpoint)};
    web_set_body(&request, "application/x-www-form-urlencoded", form);
    aws_sign(arena, &request, credentials, store->settings.region, "sts");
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
    const char *text;
    TH_TRY(aws_ask_machine(call, request, fresh->source, &text));
    if (!aws_take_keys(call, text, fresh))
        return th_fail(call->error, TH_DENIED, "the answer of %s holds no keys", fresh->source);
    return TH_OK;
}

th_status issuer_instance(const web_call *call, const profile *settings, web_credentials *fresh)
{
    web_arena *arena = call->arena;
    if (web_is_true(web_variable(AWS_METADATA_DISABLED)))
        return th_fail(call->error, TH_DENIED,
                       "%s has credentials = instance, but " AWS_METADATA_DISABLED " is true",
                       call->client->section);
    const char *mode = profile_setting(settings, METADATA_ENDPOINT "_MODE");
    const char *endpoint =
        web_either(profile_setting(settings, METADATA_ENDPOINT),
                   strcasecmp(mode, "ipv6") ? "http://169.254.169.254" : "http://[fd00:ec2::254]");
    TH_TRY(web_check_endpoint(arena, METADATA_ENDPOINT, &endpoint, call->error));
    aws_instance service = {
        .token_url = web_format(arena, "%s/latest/api/token", endpoint),
        .needs_token = web_is_true(profile_setting(settings, "AWS_EC2_METADATA_V1_DISABLED"))};
    const char *roles =
        web_format(arena, "%s/latest/meta-data/iam/security-credentials/", endpoint);
    th_status status = aws_instance_log_in(call, &service);
    if (status == TH_OK)
        status = aws_instance_role(call, &service, roles, fresh);
    /* Clusters often keep their pods from the service. Nobody has said that it should answer. */
    bool is_shut_out = status == TH_RETRY && !service.answered && !call->client->answered &&
                       web_equal(web_option(store_of(call)->options, "credentials"), "auto");
    return is_shut_out ? TH_DENIED : status;
}

static th_status run_for_keys(const web_call *call, const char *const *arguments,
                              web_credentials *fresh)
{
    const char *output;
    th_status status = web_run_command(call, arguments, &output);
    if (status != TH_OK)
        return th_fail(call->error, status, "%s %s", fresh->source, call->error->message);
    if (!aws_take_keys(call, output, fresh))
        return th_fail(call->error, TH_DENIED,
                       "%s printed no JSON with AccessKeyId and SecretAccessKey", fresh->source);
    return TH_OK;
}

th_status issuer_process(const web_call *call, const char *command, web_credentials *fresh)
{
    fresh->source = "the profile's credential_process";
    return run_for_keys(call, (const char *[]){"/bin/sh", "-c", command, NULL}, fresh);
}

th_status issuer_log_in(const web_call *call, const char *profile_name, const char *log_in,
                        web_credentials *fresh)
{
    const char *named = web_format(call->arena, "--profile=%s", profile_name);
    const char *no_metadata = AWS_METADATA_DISABLED "=true"; /* it would ask for the region */
    const char *arguments[] = {"env", no_metadata, "aws", "configure", "export-credentials",
                               named, NULL};
    fresh->source = web_format(call->arena, "`aws configure export-credentials %s`", named);
    th_status status = run_for_keys(call, arguments, fresh);
    if (status != TH_DENIED)
        return status;
    return th_fail(call->error, status, "%s; the profile needs AWS's CLI 2, and `%s %s`",
                   call->error->message, log_in, named);
}
