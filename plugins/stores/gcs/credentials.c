#include "credentials.h"

#include "assertion.h"
#include "federation.h"
#include "store.h"

#include <unistd.h>

#define LOG_IN_REMEDY                                                                              \
    "set GOOGLE_APPLICATION_CREDENTIALS or run `gcloud auth application-default login`"

static th_status from_metadata_server(const web_call *call, web_credentials *fresh)
{
    const char *host =
        web_either(web_either(web_variable("GCE_METADATA_HOST"), web_variable("GCE_METADATA_ROOT")),
                   "metadata.google.internal");
    web_request request = {
        .method = "GET",
        .url = web_format(call->arena,
                          "http://%s/computeMetadata/v1/instance/service-accounts/default/token",
                          host),
        .local = true};
    web_add_header(&request, "metadata-flavor", "Google");
    fresh->source = INSTANCE_ACCOUNT;
    return oauth_ask(call, &request, fresh);
}

static const char *refresh_form(const web_call *call, const json_t *account)
{
    const char *token = web_json_text(account, "refresh_token");
    web_hide(call, token);
    return oauth_field(call->arena, "grant_type=refresh_token", "refresh_token", token);
}

static th_status post_form(const web_call *call, const json_t *account, const char *form,
                           web_credentials *fresh)
{
    web_request request = {
        .method = "POST", .url = web_either(web_json_text(account, "token_uri"), GOOGLE_TOKEN_URL)};
    web_set_body(&request, "application/x-www-form-urlencoded", form);
    return oauth_ask(call, &request, fresh);
}

static th_status from_key(const web_call *call, const json_t *account, const char *scope,
                          web_credentials *fresh)
{
    const char *assertion;
    TH_TRY(assertion_make(call, fresh->source, account, scope, &assertion));
    const char *form =
        oauth_field(call->arena, "", "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
    return post_form(call, account, oauth_field(call->arena, form, "assertion", assertion), fresh);
}

static th_status from_user(const web_call *call, const json_t *account, web_credentials *fresh)
{
    const char *secret = web_json_text(account, "client_secret");
    web_hide(call, secret);
    const char *form = oauth_field(call->arena, refresh_form(call, account), "client_id",
                                   web_json_text(account, "client_id"));
    return post_form(call, account, oauth_field(call->arena, form, "client_secret", secret), fresh);
}

/* A person's log-in has the scopes that it was made with. */
static th_status from_account(const web_call *call, const json_t *account, const char *scope,
                              web_credentials *fresh)
{
    const char *type = web_json_text(account, "type");
    bool impersonates = *web_json_text(account, "service_account_impersonation_url");
    if (web_equal(type, "service_account"))
        return from_key(call, account, scope, fresh);
    if (web_equal(type, "authorized_user"))
        return from_user(call, account, fresh);
    if (web_equal(type, "external_account_authorized_user"))
        return oauth_exchange(call, account, refresh_form(call, account), fresh);
    if (web_equal(type, "external_account"))
        TH_TRY(federation_exchange(call, account, impersonates ? SCOPE_PLATFORM : scope, fresh));
    else if (web_equal(type, "impersonated_service_account") && impersonates)
        TH_TRY(from_account(call, json_object_get(account, "source_credentials"), SCOPE_PLATFORM,
                            fresh));
    else
        return th_fail(
            call->error, TH_INVALID,
            "%s must be JSON of a service account's key, a log-in, an impersonation or "
            "an external account%s%s; `gcloud auth application-default login` writes one",
            fresh->source, *type ? ", not " : "", type);
    return impersonates ? oauth_impersonate(call, account, fresh) : TH_OK;
}

static th_status from_file(const web_call *call, const char *path, web_credentials *fresh)
{
    const char *text;
    TH_TRY(web_read_file(call->arena, path, &text, call->error));
    const json_t *account = web_json_parse(call->arena, text);
    fresh->source = path;
    fresh->id = web_either(fresh->id, web_json_text(account, "quota_project_id"));
    return from_account(call, account, SCOPE_STORAGE, fresh);
}

static th_status from_instance_if_any(const web_call *call, web_credentials *fresh)
{
    th_status status = from_metadata_server(call, fresh);
    if (status != TH_DENIED)
        return status;
    return th_fail(call->error, status, "%s; give the machine a service account, or " LOG_IN_REMEDY,
                   call->error->message);
}

/* What `gcloud auth application-default login` writes, or "". */
static const char *find_login_file(web_arena *arena)
{
    const char *folder = web_either(web_variable("CLOUDSDK_CONFIG"),
                                    web_format(arena, "%s/.config/gcloud", web_variable("HOME")));
    const char *path = web_format(arena, "%s/application_default_credentials.json", folder);
    return access(path, F_OK) == 0 ? path : "";
}

th_status credentials_obtain(const web_call *call, web_credentials *fresh)
{
    const gcs_store *store = store_of(call);
    const char *choice = web_option(store->options, "credentials");
    const char *path = web_option(store->options, "credentials_file");
    bool is_instance = web_equal(choice, "instance");
    if (web_equal(choice, "anonymous") || (store->emulated && !*path && !is_instance)) {
        fresh->source = "anonymous users";
        return TH_OK;
    }
    fresh->id = web_variable("GOOGLE_CLOUD_QUOTA_PROJECT");
    if (is_instance)
        return from_metadata_server(call, fresh);
    path = web_either(path, web_variable("GOOGLE_APPLICATION_CREDENTIALS"));
    path = web_either(path, find_login_file(call->arena));
    if (*path)
        return from_file(call, path, fresh);
    if (web_equal(choice, "auto") && store_is_on_gce(call->arena))
        return from_instance_if_any(call, fresh);
    return th_fail(call->error, TH_DENIED,
                   "no credentials; " LOG_IN_REMEDY ", or in %s set credentials = instance for the "
                   "machine's service account or credentials = anonymous for public data",
                   call->client->section);
}
