#include "federation.h"

#include "aws/instance.h"
#include "aws/signature.h"
#include "store.h"
#include "web/command.h"
#include "web/machine.h"

#include <string.h>
#include <strings.h>
#include <time.h>

#define ALLOW_PROGRAMS "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"

/* A file that is being used. */
typedef struct federation {
    const web_call *call;
    const char *path;
    const json_t *account;
    const json_t *source; /* its credential_source */
} federation;

static th_status require_metadata(const federation *file, bool is_on_cloud)
{
    if (!web_equal(web_option(store_of(file->call)->options, "credentials"), "auto"))
        return th_fail(file->call->error, TH_DENIED,
                       "%s needs a metadata service, which credentials = local never asks",
                       file->path);
    if (!is_on_cloud)
        return th_fail(file->call->error, TH_DENIED,
                       "%s needs a metadata service, but this machine does not show itself to be "
                       "that cloud's, or the look-up is turned off; use a file whose "
                       "credential_source suits this machine",
                       file->path);
    return TH_OK;
}

/* The text itself, or the member of it that the source's format names. */
static const char *token_in(const federation *file, const char *text)
{
    const json_t *format = json_object_get(file->source, "format");
    if (!web_equal(web_json_text(format, "type"), "json"))
        return text;
    return web_json_text(web_json_parse(file->call->arena, text),
                         web_json_text(format, "subject_token_field_name"));
}

static th_status from_url(const federation *file, const char **token)
{
    const web_call *call = file->call;
    web_request request = {.method = "GET", .url = web_json_text(file->source, "url")};
    const char *host = web_url_part(call->arena, request.url, CURLUPART_HOST);
    request.local = web_starts_with(host, "169.254.") || web_starts_with(host, "metadata.google.");
    const char *name;
    json_t *value, *headers = json_object_get(file->source, "headers");
    json_object_foreach (headers, name, value) {
        web_add_header(&request, name, web_json_text(headers, name));
        if (strcasecmp(name, "authorization") == 0)
            web_hide(call, web_json_text(headers, name));
        request.local |= strncasecmp(name, "metadata", strlen("metadata")) == 0;
    }
    if (request.local)
        TH_TRY(require_metadata(file, web_machine_cloud(call->arena) == WEB_CLOUD_AZURE ||
                                          store_is_on_gce(call->arena)));
    web_reply *reply;
    th_status status = web_fetch(call, &request, &reply);
    if (status != TH_OK)
        return th_fail(call->error, status, "no credentials from %s: %s", file->path,
                       call->error->message);
    if (!web_succeeded(reply) || web_is_page(reply))
        return web_fail_credentials(call, reply, file->path, "");
    *token = token_in(file, web_body(reply));
    return TH_OK;
}

/* "" where the program's answer holds none, or one that has expired. */
static const char *token_of_program(const json_t *answer)
{
    const json_t *expiry = json_object_get(answer, "expiration_time");
    if (!json_is_true(json_object_get(answer, "success")) ||
        (expiry && json_number_value(expiry) < (double)time(NULL)))
        return "";
    return web_either(web_json_text(answer, "id_token"), web_json_text(answer, "saml_response"));
}

/* What the program has left in its output file, if that says how long it is good for. */
static const char *kept_token(web_arena *arena, const char *path)
{
    const char *text;
    th_error unreadable;
    if (web_read_file(arena, path, &text, &unreadable) != TH_OK)
        return "";
    const json_t *answer = web_json_parse(arena, text);
    return json_object_get(answer, "expiration_time") ? token_of_program(answer) : "";
}

static const char *variable(web_arena *arena, const char *name, const char *value)
{
    return web_format(arena, "GOOGLE_EXTERNAL_ACCOUNT_%s=%s", name, value);
}

static th_status from_program(const federation *file, const json_t *program, const char **token)
{
    const web_call *call = file->call;
    web_arena *arena = call->arena;
    if (!web_equal(web_variable(ALLOW_PROGRAMS), "1"))
        return th_fail(call->error, TH_DENIED,
                       "%s names a program to run; to allow that, set " ALLOW_PROGRAMS "=1",
                       file->path);
    const char *kept = web_json_text(program, "output_file");
    if (*(*token = kept_token(arena, kept)))
        return TH_OK;
    const char *target =
        strrchr(web_json_text(file->account, "service_account_impersonation_url"), '/');
    const char *arguments[] = {
        "env",
        variable(arena, "AUDIENCE", web_json_text(file->account, "audience")),
        variable(arena, "TOKEN_TYPE", web_json_text(file->account, "subject_token_type")),
        variable(arena, "IMPERSONATED_EMAIL",
                 target ? web_copy(arena, target + 1, strcspn(target + 1, ":")) : ""),
        variable(arena, "OUTPUT_FILE", kept),
        variable(arena, "INTERACTIVE", "0"),
        "/bin/sh",
        "-c",
        web_json_text(program, "command"),
        NULL};
    const char *output;
    th_status status = web_run_command(call, arguments, &output);
    if (status != TH_OK)
        return th_fail(call->error, status, "the program of %s %s", file->path,
                       call->error->message);
    *token = web_either(token_of_program(web_json_parse(arena, output)), kept_token(arena, kept));
    return TH_OK;
}

/* From the environment, and what that lacks from EC2's metadata service. */
static th_status find_aws_identity(const federation *file, const char **region,
                                   web_credentials *keys)
{
    const web_call *call = file->call;
    *region = web_either(web_variable("AWS_REGION"), web_variable("AWS_DEFAULT_REGION"));
    *keys = (web_credentials){.id = web_variable("AWS_ACCESS_KEY_ID"),
                              .secret = web_variable("AWS_SECRET_ACCESS_KEY"),
                              .token = web_variable("AWS_SESSION_TOKEN")};
    bool has_keys = *keys->id && *keys->secret;
    if (has_keys && **region)
        return TH_OK;
    TH_TRY(require_metadata(file, aws_is_on_instance(call->arena)));
    aws_instance service = {.token_url = web_json_text(file->source, "imdsv2_session_token_url")};
    TH_TRY(aws_instance_log_in(call, &service));
    if (!**region) {
        const char *zone;
        TH_TRY(aws_instance_get(call, &service, web_json_text(file->source, "region_url"), &zone));
        *region = web_copy(call->arena, zone, strlen(zone) - (*zone != 0));
    }
    return has_keys ? TH_OK
                    : aws_instance_role(call, &service, web_json_text(file->source, "url"), keys);
}

/* A signed request for AWS's GetCallerIdentity, which Google sends. */
static th_status from_aws(const federation *file, const char **token)
{
    web_arena *arena = file->call->arena;
    const char *url = web_json_text(file->source, "regional_cred_verification_url");
    if (!web_starts_with(url, "https://"))
        return th_fail(file->call->error, TH_INVALID,
                       "%s has no regional_cred_verification_url; create the file again",
                       file->path);
    const char *region;
    web_credentials keys;
    TH_TRY(find_aws_identity(file, &region, &keys));
    web_hide(file->call, keys.secret);
    web_hide(file->call, keys.token);
    const char *gap = strstr(url, "{region}");
    if (gap)
        url =
            web_format(arena, "%.*s%s%s", (int)(gap - url), url, region, gap + strlen("{region}"));
    web_request request = {.method = "POST", .url = url};
    web_add_header(&request, "x-goog-cloud-target-resource",
                   web_json_text(file->account, "audience"));
    aws_sign(arena, &request, &keys, region, "sts");
    json_t *headers = json_array();
    for (const web_header *one = request.headers; one < request.headers + request.header_count;
         one++) {
        const char *name = web_equal(one->name, "authorization") ? "Authorization" : one->name;
        json_array_append_new(headers, json_pack("{ss ss}", "key", name, "value", one->value));
    }
    *token = web_escape(arena, web_json_format(arena, "{ss ss so}", "url", url, "method", "POST",
                                               "headers", headers));
    return TH_OK;
}

static th_status find_subject_token(const federation *file, const char **token)
{
    const json_t *program = json_object_get(file->source, "executable");
    const char *path = web_json_text(file->source, "file");
    if (web_equal(web_json_text(file->source, "environment_id"), "aws1"))
        return from_aws(file, token);
    if (program)
        return from_program(file, program, token);
    if (*web_json_text(file->source, "url") && !*path)
        return from_url(file, token);
    if (!*path)
        return th_fail(file->call->error, TH_INVALID,
                       "the credential_source of %s must be a file, a URL, a program or AWS",
                       file->path);
    TH_TRY(web_read_file(file->call->arena, path, token, file->call->error));
    *token = token_in(file, *token);
    return TH_OK;
}

th_status federation_exchange(const web_call *call, const json_t *account, const char *scope,
                              web_credentials *fresh)
{
    web_arena *arena = call->arena;
    const federation file = {call, fresh->source, account,
                             json_object_get(account, "credential_source")};
    const char *token = "";
    TH_TRY(find_subject_token(&file, &token));
    if (!*token)
        return th_fail(call->error, TH_DENIED, "the credential_source of %s gives no valid token",
                       file.path);
    web_hide(call, token);
    const char *project = web_json_text(account, "workforce_pool_user_project");
    bool bills_project = *project && !*web_json_text(account, "client_id");
    const char *fields[][2] = {
        {"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
        {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
        {"audience", web_json_text(account, "audience")},
        {"scope", scope},
        {"subject_token", token},
        {"subject_token_type", web_json_text(account, "subject_token_type")},
        {"options", bills_project ? web_json_format(arena, "{ss}", "userProject", project) : ""},
    };
    const char *form = "";
    for (size_t i = 0; i < TH_COUNT(fields); i++)
        form = oauth_field(arena, form, fields[i][0], fields[i][1]);
    return oauth_exchange(call, account, form, fresh);
}
